package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Invalidations;
import io.balefs.vfs.Vfs;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.InodeTable;

/**
 * What the operations of a writable mount share.
 *
 * @param briefNanos how long the kernel may keep the few things that bypass the cache and are asked for all the time
 */
record Parts(
        PosixSource source,
        Vfs vfs,
        CacheCoherence barrier,
        InodeTable table,
        Handles handles,
        PendingRenames renames,
        InodeResolver resolver,
        CacheBindings bindings,
        Invalidations kernel,
        PageCache pageCache,
        long briefNanos,
        boolean inUserNamespace) {}
