package io.balefs.vfs;

import io.balefs.index.DirectoryRecord;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackEntry;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.MayRestart;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.read.FileLocator;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * Supplies POSIX access ACLs for the kernel to enforce on a mount that several users share. Changing an ACL moves the
 * file's ctime, so each ACL is fetched once for a version and kept in the metadata index. The pack says which of its files
 * have none. Any thread may call.
 *
 * <pre>
 * Stored value   0 i64 ctime seconds   8 i32 ctime nanoseconds (both big-endian)   12 the ACL
 * </pre>
 */
final class Acls {
    private static final int CTIME_BYTES = Long.BYTES + Integer.BYTES;

    private final Source source;
    private final MetadataIndex index;
    private final MetadataCache metadata;
    private final Revalidator revalidator;
    private final FileLocator locator;
    private final Invalidations invalidations;
    private final Warnings warnings;

    Acls(
            Source source,
            MetadataIndex index,
            MetadataCache metadata,
            Revalidator revalidator,
            FileLocator locator,
            Invalidations invalidations,
            Warnings warnings) {
        this.source = source;
        this.index = index;
        this.metadata = metadata;
        this.revalidator = revalidator;
        this.locator = locator;
        this.invalidations = invalidations;
        this.warnings = warnings;
    }

    /** The ACL in the kernel's form, or no bytes if there is none. Throws EACCES for an ACL that has no such form. */
    @MayRestart
    byte[] accessAcl(long cacheId) throws IOException {
        Node node = metadata.node(cacheId);
        if (node instanceof Directory directory) {
            DirectoryRecord record = directory.record();
            return storedOrFetched(directory, record.attributes(), record.settled());
        }
        FileNode file = (FileNode) node;
        PackEntry packed = file.packEntry();
        return packed != null && packed.hasNoAcl()
                ? new byte[0]
                : storedOrFetched(file, file.attributes(), file.isSettled());
    }

    private byte[] storedOrFetched(Node node, Attributes version, boolean settled) throws IOException {
        byte[] ctime = ByteBuffer.allocate(CTIME_BYTES)
                .putLong(version.ctime())
                .putInt(version.ctimeNsec())
                .array();
        byte[] stored = index.acl(node.cacheId());
        if (stored != null && Arrays.equals(stored, 0, CTIME_BYTES, ctime, 0, CTIME_BYTES)) {
            return Arrays.copyOfRange(stored, CTIME_BYTES, stored.length);
        }
        Source.AccessAcl acl = fetch(node, version);
        if (settled && acl.cacheable()) {
            index.putAcl(
                    node.cacheId(),
                    ByteBuffer.allocate(CTIME_BYTES + acl.posix().length)
                            .put(ctime)
                            .put(acl.posix())
                            .array());
        }
        return acl.posix();
    }

    private Source.AccessAcl fetch(Node node, Attributes version) throws IOException {
        SourcePath path = locator.pathOf(node);
        Source.AccessAcl acl;
        try {
            acl = source.accessAcl(path, version);
        } catch (ErrnoException e) {
            if (!e.isAbsent() && !e.is(Errno.ESTALE)) {
                throw e;
            }
            forgetVersion(node);
            throw new ErrnoException(Errno.ESTALE);
        }
        if (acl.opaque()) {
            warnings.warn(
                    "acl_unenforceable",
                    path
                            + " has an NFSv4 ACL, which cannot be enforced, so only its owner may use it through this mount");
            throw new ErrnoException(Errno.EACCES);
        }
        return acl;
    }

    /** Makes the kernel fetch the mode that goes with the source's present ACL. */
    private void forgetVersion(Node node) throws IOException {
        if (node instanceof Directory directory) {
            revalidator.checkOnSource(directory);
            invalidations.dropAttributes(directory.cacheId());
        } else {
            locator.retire((FileNode) node, false);
        }
    }
}
