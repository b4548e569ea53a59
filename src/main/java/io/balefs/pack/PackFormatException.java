package io.balefs.pack;

import java.io.IOException;

/** A pack's manifest, index or shard is not what the format says it must be. */
public class PackFormatException extends IOException {
    public PackFormatException(String message) {
        super(message);
    }

    /** It may be sound, but of a later format, and so must not be repaired. */
    public static final class Newer extends PackFormatException {
        Newer(String message) {
            super(message);
        }
    }
}
