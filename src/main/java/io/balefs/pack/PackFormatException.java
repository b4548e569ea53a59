package io.balefs.pack;

import java.io.IOException;

/** A pack's manifest, index or shard is not what the format says it must be. */
public class PackFormatException extends IOException {
    public PackFormatException(String message) {
        super(message);
    }

    /** The pack has a later format than this release reads. It may be undamaged, and so must not be repaired. */
    public static final class Newer extends PackFormatException {
        Newer(String message) {
            super(message);
        }
    }
}
