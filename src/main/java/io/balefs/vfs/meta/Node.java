package io.balefs.vfs.meta;

import io.balefs.vfs.api.CacheIds;

/** What a name leads to: a directory, one version of any other file, or nothing. */
public sealed interface Node permits Directory, FileNode, Node.Absent {
    long cacheId();

    /** The name is known not to exist. A null node, by contrast, means that nothing is known. */
    enum Absent implements Node {
        ABSENT;

        @Override
        public long cacheId() {
            return CacheIds.NONE;
        }
    }
}
