/**
 * The bytes of files: from a pack's shard, from the data cache or from the source, and the prefetching of small files
 * that no pack has. A <em>small</em> file is fetched, verified and cached whole, and a <em>large</em> file in chunks.
 *
 * <p>Start with {@code FileReads}, which decides where each read goes.
 */
package io.balefs.vfs.read;
