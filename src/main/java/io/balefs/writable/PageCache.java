package io.balefs.writable;

/** The way into and out of the kernel's page cache. */
public interface PageCache {
    /** The largest file that can be stored. The kernel would read as much ahead. */
    int MAX_BYTES = 128 * 1024;

    /** Drops a range of a node's pages. It waits for requests that have any of them locked. */
    void drop(long node, long offset, long length);

    /** Whether a handle that bypasses the page cache can still have a shared mapping. */
    boolean canMapUncachedFiles();

    /** Whether {@link #store} may be used on this kernel. */
    boolean canStore();

    /** This thread's space for a file. */
    DataOps.Span room();

    /** Stores the start of that space as the start of a node's data. It waits for reads of those pages. */
    void store(long node, int count);
}
