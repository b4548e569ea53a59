package io.balefs.cli.mount;

import org.jspecify.annotations.Nullable;

/** The one mount option that {@code pack} reads from a mount's file. */
public final class MountOptions {
    public @Nullable String packs;
}
