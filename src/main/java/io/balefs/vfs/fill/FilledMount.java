package io.balefs.vfs.fill;

import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;

/**
 * How helpers reach a mount.
 *
 * @param deviceNumber the mount's "major:minor"
 * @param openDevice gives a new descriptor of the mount's /dev/fuse
 * @param canStore whether the kernel can safely be handed pages. Otherwise it is made to read them, which costs more
 */
public record FilledMount(String mountPoint, String deviceNumber, IoSupplier<Fd> openDevice, boolean canStore) {}
