/**
 * The cache directory on local disk, which all of a user's mounts on a node share. Start with
 * {@link io.balefs.cache.disk.DiskChunkStore}. {@link io.balefs.cache.disk.CacheQuota} explains space and eviction.
 */
package io.balefs.cache.disk;
