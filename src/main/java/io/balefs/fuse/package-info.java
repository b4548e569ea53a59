/**
 * Connects a filesystem to the kernel's FUSE driver. {@link io.balefs.fuse.Mounter} mounts and unmounts, and a
 * {@link io.balefs.fuse.Transport} serves a mount. The default transport is in the package {@code kernel}, and a second
 * one is in {@code libfuse}. Neither decides what a request means; that is left to {@code vfs} and {@code writable}.
 */
package io.balefs.fuse;
