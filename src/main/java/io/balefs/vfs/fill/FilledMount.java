package io.balefs.vfs.fill;

import io.balefs.vfs.api.DeviceLender;

/**
 * How helpers reach a mount.
 *
 * @param deviceNumber the mount's "major:minor"
 * @param canStore whether the kernel can safely be handed pages. Otherwise it is made to read them, which costs more
 */
public record FilledMount(String mountPoint, String deviceNumber, DeviceLender device, boolean canStore) {}
