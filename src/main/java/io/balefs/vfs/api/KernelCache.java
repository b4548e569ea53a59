package io.balefs.vfs.api;

import io.balefs.sys.Name;
import java.io.InterruptedIOException;
import java.util.List;

/**
 * What the kernel keeps for a mount: names, attributes, listings and pages. A transport implements this interface, and
 * each call returns when the kernel has forgotten.
 */
public interface KernelCache {
    /** For a transport that lets the kernel keep nothing. */
    KernelCache NONE = new KernelCache() {
        @Override
        public boolean dropNode(long id, boolean withPages) {
            return false;
        }

        @Override
        public void dropName(long directory, Name name) {}
    };

    /**
     * Drops attributes, and with {@code withPages} the listing or the data. Returns false if the kernel lacks the node.
     */
    boolean dropNode(long id, boolean withPages);

    /**
     * Drops a name. This can wait for requests on the directory, so the calling thread must not be needed to answer
     * them.
     */
    void dropName(long directory, Name name);

    /** A name in the directory with this id. */
    record NameIn(long directory, Name name) {}

    /**
     * Makes the kernel look these names up again at their next use. Where the kernel allows it, the files keep their pages.
     * This can wait as {@link #dropName} can.
     */
    default void expireNames(List<NameIn> names) throws InterruptedIOException {
        names.forEach(entry -> dropName(entry.directory, entry.name));
    }

    /**
     * Drops the names of all files below a directory, and the attributes and listings of the directories. Returns false
     * if it may have missed some, in which case the caller drops the names that it knows one by one.
     */
    default boolean dropTree(long directory) {
        return false;
    }
}
