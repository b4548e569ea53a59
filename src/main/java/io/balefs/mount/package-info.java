/**
 * Mounts as objects. A {@link io.balefs.mount.Daemon} makes a {@link io.balefs.mount.Mount} from a {@link
 * io.balefs.mount.MountSpec}. This is the only package that wires the stores, the filesystem and the transport
 * together.
 */
package io.balefs.mount;
