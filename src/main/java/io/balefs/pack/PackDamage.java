package io.balefs.pack;

import java.io.IOException;

/** A pack's manifest, index or shard is not what the format says it must be. */
public class PackDamage extends IOException {
    public PackDamage(String message) {
        super(message);
    }

    /** It may be sound, but of a later format, and so must not be repaired. */
    static final class Newer extends PackDamage {
        Newer(String message) {
            super(message);
        }
    }
}
