/**
 * The commands that make, inspect and control mounts. {@link io.balefs.cli.mount.MountFlags} makes the flags of the
 * mount options.
 */
package io.balefs.cli.mount;
