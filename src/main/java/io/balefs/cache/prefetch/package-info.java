/**
 * Fetching ahead of readers. {@link io.balefs.cache.prefetch.Readahead} and
 * {@link io.balefs.cache.prefetch.ShardPrefetcher} decide what one mount fetches, so start there. The threads
 * ({@link io.balefs.cache.prefetch.PrefetchScheduler}) and the buffers ({@link io.balefs.cache.prefetch.ChunkBufferPool})
 * belong to the daemon.
 */
package io.balefs.cache.prefetch;
