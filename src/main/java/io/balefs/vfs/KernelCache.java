package io.balefs.vfs;

import io.balefs.sys.Name;

/** What the kernel keeps for a mount. Each call returns when the kernel has forgotten. */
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

    /** Drops attributes, and if asked a listing or data. Returns false if the kernel does not know the node. */
    boolean dropNode(long id, boolean withPages);

    /** May wait for requests on that directory, so the thread must not be needed to answer them. */
    void dropName(long directory, Name name);

    /**
     * Drops the names of all files below a directory, and the attributes and listings of the directories. Returns false
     * if it may have missed some, in which case the caller drops the names that it knows one by one.
     */
    default boolean dropTree(long directory) {
        return false;
    }
}
