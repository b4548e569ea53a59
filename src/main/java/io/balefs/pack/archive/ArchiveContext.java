package io.balefs.pack.archive;

import io.balefs.util.HumanFormat;

/** What the reader of one archive needs besides the archive's bytes, and where it tells what it skipped or changed. */
final class ArchiveContext {
    private final String name;
    private final String fileName;
    private final ExpansionLimit limit;
    private final ArchiveNotes notes;
    private long bytesAfterEnd;

    /**
     * @param name the archive, as notes name it
     * @param fileName the name of the archive's file, without a directory
     */
    ArchiveContext(String name, String fileName, ExpansionLimit limit, ArchiveNotes notes) {
        this.name = name;
        this.fileName = fileName;
        this.limit = limit;
        this.notes = notes;
    }

    ExpansionLimit limit() {
        return limit;
    }

    /** The name for data that has none of its own: that of set.tar.7z is set.tar. */
    String contentName() {
        return ArchiveNames.withoutExtension(fileName);
    }

    /** How many bytes after the archive's end were ignored. Padding does not count. */
    long bytesAfterEnd() {
        return bytesAfterEnd;
    }

    /** Adds a note that starts with the archive's name. */
    void note(ArchiveNotes.Kind kind, String text) {
        notes.add(kind, name + ": " + text);
    }

    /** Tells of bytes that belong to no member. {@code where} is such as "after the end of the tar". */
    void noteIgnored(ArchiveNotes.Kind kind, long count, String where) {
        if (kind == ArchiveNotes.Kind.BYTES_AFTER) {
            bytesAfterEnd = count;
        }
        note(
                kind,
                HumanFormat.count(count, "byte", "bytes") + " " + where + (count == 1 ? " was" : " were") + " ignored");
    }
}
