package io.balefs.util;

/**
 * How long the current thread may wait for the source. The threads that take requests from the kernel may not wait at
 * all. Code that is about to wait calls {@link #require}; if that throws, the request starts again on a thread that
 * may. So no number of readers stuck on the source can hold up a cache hit.
 *
 * <p>It follows that whatever a request does before it waits must be safe to do twice.
 */
public enum BlockingPolicy {
    NEVER,
    /** May wait for a revalidation, which gives up if the source stalls. */
    BOUNDED,
    /** May wait without limit. Every thread may, unless it says otherwise. */
    UNBOUNDED;

    private static final ThreadLocal<BlockingPolicy> OF_THREAD = ThreadLocal.withInitial(() -> UNBOUNDED);

    /** Asks for the request to be run again with more patience. */
    public static final class WouldBlockException extends RuntimeException {
        private final BlockingPolicy needed;

        private WouldBlockException(BlockingPolicy needed) {
            super(null, null, false, false);
            this.needed = needed;
        }

        public BlockingPolicy needed() {
            return needed;
        }
    }

    /** Makes this the current thread's limit. */
    public void setForThread() {
        OF_THREAD.set(this);
    }

    public boolean isAllowed() {
        return OF_THREAD.get().compareTo(this) >= 0;
    }

    public void require() {
        if (!isAllowed()) {
            throw new WouldBlockException(this);
        }
    }
}
