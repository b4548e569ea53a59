package io.balefs.vfs.packs;

/** What is known, without asking, of whether there is something at a pack's place. */
public enum Presence {
    PRESENT,
    ABSENT,
    UNKNOWN
}
