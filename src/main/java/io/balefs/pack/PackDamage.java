package io.balefs.pack;

import java.io.IOException;

/** A pack's manifest, index or shard is not what the format says it must be. */
public final class PackDamage extends IOException {
    public PackDamage(String message) {
        super(message);
    }
}
