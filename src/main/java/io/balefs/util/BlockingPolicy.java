package io.balefs.util;

/**
 * How long the current thread may wait for the source. This is why no number of requests that are stuck on the source
 * can hold up a cache hit.
 *
 * <p><b>The policies.</b> The threads that read requests from /dev/fuse have {@link #NEVER}, except while one of a
 * writable mount's readers does a write itself. Each FUSE worker pool has {@link #BOUNDED} or {@link #UNBOUNDED}. Every
 * other thread has UNBOUNDED, so prefetchers, commands and the jnr-fuse transport never see a restart.
 *
 * <p><b>The restart.</b> Code that is about to wait calls {@link #require} on the policy that it needs. If the thread's
 * policy is stricter, {@code require} throws {@link WouldBlockException}, which unwinds the whole request. The
 * transport catches the exception and queues the request for a worker pool with the {@linkplain
 * WouldBlockException#needed needed} policy. A worker runs the request again <em>from its beginning</em>; nothing is
 * resumed. So a request can run three times, once under each policy. Methods that may restart their request are marked
 * {@link MayRestart}.
 *
 * <p><b>The invariants</b> for all code that a request runs:
 *
 * <ol>
 *   <li>Everything before a {@code require} is safe to do twice. Reading and filling caches is. Changing the source,
 * counting an event, taking a reference for the kernel and replying are not.
 *   <li>No {@code catch} of RuntimeException, Exception or Throwable swallows or wraps a WouldBlockException.
 *   <li>Locks, leases and buffers are released on the way out, by {@code finally} or try-with-resources.
 * </ol>
 *
 * <pre>{@code
 * // Wrong: a restart counts the miss twice, and never gives the lease back.
 * misses.increment();
 * Lease<Shard> lease = shards.lease(key);
 * BlockingPolicy.UNBOUNDED.require();
 * read(lease);
 * lease.close();
 *
 * // Right: ask first, and let try release the lease if read restarts the request too.
 * BlockingPolicy.UNBOUNDED.require();
 * try (Lease<Shard> lease = shards.lease(key)) {
 *     read(lease);
 * }
 * misses.increment();
 * }</pre>
 */
public enum BlockingPolicy {
    /** May not wait for the source at all. */
    NEVER,
    /** May wait for a revalidation, which gives up if the source stalls. */
    BOUNDED,
    /** May wait without limit. This is the policy of a thread that has not set another. */
    UNBOUNDED;

    private static final ThreadLocal<BlockingPolicy> OF_THREAD = ThreadLocal.withInitial(() -> UNBOUNDED);

    /**
     * Asks for the request to be run again under a policy that allows more waiting. It is routine, so it has no stack
     * trace.
     */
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

    /** Makes this the current thread's policy. */
    public void setForThread() {
        OF_THREAD.set(this);
    }

    /** Whether the current thread may wait as long as this policy allows. */
    public boolean isAllowed() {
        return OF_THREAD.get().compareTo(this) >= 0;
    }

    /** Restarts the request, by throwing {@link WouldBlockException}, unless this policy {@link #isAllowed}. */
    @MayRestart
    public void require() {
        if (!isAllowed()) {
            throw new WouldBlockException(this);
        }
    }
}
