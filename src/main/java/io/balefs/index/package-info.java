/**
 * The metadata that outlasts a mount on local disk. Start with {@link io.balefs.index.MetadataIndex}, which stores the
 * directories, files, dentries and listings that a mount has seen. {@link io.balefs.index.ChangeLog} records the
 * changes that all of a machine's mounts of one source must know about. Package {@code vfs} decides what is fresh
 * enough to serve, and docs/formats.md lists the stored keys.
 */
package io.balefs.index;
