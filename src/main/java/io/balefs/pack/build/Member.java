package io.balefs.pack.build;

import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;

/** Something that the crawl has found, and that may become a member of a shard. */
sealed interface Member {
    SourcePath path();

    /** A directory that has been listed to its end. */
    record Listed(SourcePath path, Attributes attributes) implements Member {}

    /**
     * A name that is not a directory: a regular file, a symlink or a special file.
     *
     * @param directory the number of the directory that holds the name
     * @param directoryVersion the digest of that directory's version when it was listed
     */
    record Leaf(int directory, SourcePath path, long directoryVersion) implements Member {}
}
