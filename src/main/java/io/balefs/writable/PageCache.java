package io.balefs.writable;

/** What a writable mount can do to the kernel's page cache. The transport implements it, and any thread may call. */
public interface PageCache {
    /** The largest file that can be stored. The kernel would read as much ahead. */
    int MAX_BYTES = 128 * 1024;

    /**
     * Drops a range of an inode's pages, after waiting for any request that has one of them locked. A length of 0
     * reaches to the end of the file.
     */
    void drop(long inodeId, long offsetBytes, long lengthBytes);

    default void dropAll(long inodeId) {
        drop(inodeId, 0, 0);
    }

    /** Whether a handle that bypasses the page cache can still have a shared mapping. */
    boolean canMapUncachedFiles();

    /** Whether {@link #store} may be used on this kernel. */
    boolean canStore();

    /** The calling thread's buffer for the data that it is going to {@link #store}. */
    BufferRange storeBuffer();

    /** Stores the start of this thread's buffer as the start of an inode's data. It waits for reads of those pages. */
    void store(long inodeId, int lengthBytes);
}
