package io.balefs.pack.archive;

import io.balefs.util.HumanFormat;

/**
 * What the reader of one archive needs besides the archive's bytes.
 *
 * @param name the archive, as notes name it
 * @param fileName the name of the archive's file, without a directory
 */
record ArchiveContext(String name, String fileName, ExpansionLimit limit, ArchiveNotes notes) {
    /** The name for data that has none of its own: that of set.tar.7z is set.tar. */
    String contentName() {
        return ArchiveNames.withoutExtension(fileName);
    }

    /** Adds a note that starts with the archive's name. */
    void note(ArchiveNotes.Kind kind, String text) {
        notes.add(kind, name + ": " + text);
    }

    /** Tells of bytes that belong to no member. {@code where} is such as "after the end of the tar". */
    void noteIgnored(ArchiveNotes.Kind kind, long count, String where) {
        note(
                kind,
                HumanFormat.count(count, "byte", "bytes") + " " + where + (count == 1 ? " was" : " were") + " ignored");
    }
}
