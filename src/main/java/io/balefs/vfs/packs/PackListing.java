package io.balefs.vfs.packs;

import io.balefs.sys.Attributes;

/**
 * What one pack has for one directory.
 *
 * @param packSequence the sequence number at which the pack came into use, which tells whose listing this is
 * @param number the directory's number in the pack's index; meaningful only if the listing {@link #exists}
 * @param version the directory's attributes when the packer listed it
 */
public record PackListing(long packSequence, int number, Attributes version) {
    private static final int NOT_LISTED = -1;

    /** Says that the pack has no listing of a directory. */
    static PackListing missing(long packSequence) {
        return new PackListing(packSequence, NOT_LISTED, Attributes.NONE);
    }

    public boolean exists() {
        return number != NOT_LISTED;
    }
}
