/**
 * What the data cache holds, and the chain that supplies it. Start with {@link io.balefs.cache.chunk.Blob} and
 * {@link io.balefs.cache.chunk.ChunkSource}.
 */
package io.balefs.cache.chunk;
