package io.balefs.pack.archive;

import io.balefs.util.HumanFormat;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/**
 * What an import skipped or changed, to be told when it ends. Each kind is told once, by its first case and a count, so
 * that a thousand similar shards give one line.
 */
public final class ArchiveNotes {
    /** The kinds of note, in the order in which they are told. */
    public enum Kind {
        PARTS,
        JOINED,
        BYTES_BEFORE,
        BYTES_AFTER,
        NO_END_MARKER,
        WRAPPED_OFFSETS,
        UNREADABLE_FIELD,
        UNKNOWN_TYPE,
        BACKSLASHES,
        PARENT_STEPS,
        THROUGH_SYMLINK,
        EXTENDED_ATTRIBUTES,
        SPECIAL_MODE,
        NOT_AN_ARCHIVE,
        FOLDER_RENAMED
    }

    private record Cases(String first, long count) {}

    private final Map<Kind, Cases> cases = new EnumMap<>(Kind.class);

    /** {@code sentence} has no full stop. */
    public void add(Kind kind, String sentence) {
        cases.merge(kind, new Cases(sentence, 1), (old, added) -> new Cases(old.first, old.count + 1));
    }

    boolean has(Kind kind) {
        return cases.containsKey(kind);
    }

    public List<String> sentences() {
        return cases.values().stream()
                .map(all -> all.count == 1
                        ? all.first + "."
                        : all.first + " (and " + HumanFormat.count(all.count - 1) + " more like it).")
                .toList();
    }
}
