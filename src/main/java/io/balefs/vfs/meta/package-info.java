/**
 * What a mount knows about its source without asking: directories, names and versions of files, from the metadata index
 * and from the pack. This package never calls the source and never reads a TTL; {@code vfs.freshness} does both.
 *
 * <p>Start with the essay on {@code MetadataCache}.
 */
package io.balefs.vfs.meta;
