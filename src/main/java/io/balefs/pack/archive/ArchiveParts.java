package io.balefs.pack.archive;

import io.balefs.pack.archive.ArchiveSource.Part;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Works out which of the files that the user named are parts of one archive. The names say which file could follow which
 * (see {@link ArchiveNames}), and the contents say whether it does, because whole archives are often numbered too.
 */
public final class ArchiveParts {
    /** How many missing parts in a row are recognised as a gap. */
    private static final int MAX_GAP = 100;

    private final Set<String> given;
    private final boolean keepsTarsApart;

    private ArchiveParts(List<String> paths, boolean keepsTarsApart) {
        this.given = new HashSet<>(paths);
        this.keepsTarsApart = keepsTarsApart;
    }

    /**
     * The archives in these files, in the order of their first parts. Parts may be given in any order. Those of a split
     * zip, and those that are named like set.tar.gz.aa, are also found beside the first without being given.
     *
     * @param keepsTarsApart whether it matters that a file which looks like a whole plain tar stays an archive of its own
     */
    public static List<ArchiveSource> group(List<String> paths, boolean keepsTarsApart) throws IOException {
        ArchiveParts finder = new ArchiveParts(paths, keepsTarsApart);
        Set<String> claimed = new HashSet<>();
        List<ArchiveSource> archives = new ArrayList<>();
        for (String path : paths) {
            if (claimed.contains(path)) {
                continue;
            }
            try {
                ArchiveSource archive = finder.startingWith(path);
                archives.add(archive);
                if (archive.parts().size() > 1) {
                    archive.parts().forEach(part -> claimed.add(part.given()));
                }
            } catch (ErrnoException | ArchiveException e) {
                throw new UserError("cannot import " + path, e);
            }
        }
        // A part that was given before the first one has begun an archive of its own, which is dropped here.
        Set<Part> laterParts = new HashSet<>();
        archives.forEach(archive -> archive.parts().stream().skip(1).forEach(laterParts::add));
        archives.removeIf(archive -> laterParts.contains(archive.parts().get(0)));
        return archives;
    }

    private ArchiveSource startingWith(String path) throws IOException {
        if (path.equals(ArchiveSource.STANDARD_INPUT)) {
            return new ArchiveSource("stdin", List.of(new Part(path, path, 0)), true);
        }
        Part first = regularFile(path);
        if (first == null) {
            return new ArchiveSource(LocalPaths.name(path), List.of(new Part(path, path, 0)), true);
        }
        List<Part> segments = ArchiveNames.isZipSegment(path) ? zipSegments(first) : List.of();
        if (!segments.isEmpty()) {
            return new ArchiveSource(ArchiveNames.zipSegment(first.name(), 0), segments, false);
        }
        List<Part> parts = new ArrayList<>(List.of(first));
        boolean searches = ArchiveNames.isPartName(path) && ArchiveNames.hasFirstCounter(path);
        Part next = after(first, searches);
        for (; next != null && continues(parts, next); next = after(next, searches)) {
            parts.add(next);
        }
        if (next == null) {
            requireNoGap(parts.get(parts.size() - 1));
        }
        return new ArchiveSource(
                parts.size() > 1 ? ArchiveNames.withoutCounter(first.name()) : first.name(), parts, false);
    }

    private static @Nullable Part regularFile(String path) throws ErrnoException {
        Attributes file = Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0);
        return file.isRegular() ? new Part(path, LocalPaths.real(path), file.size()) : null;
    }

    private static @Nullable Part regularFileIfExists(String path) throws ErrnoException {
        return LocalPaths.exists(path) ? regularFile(path) : null;
    }

    /** The file with the next counter. Unless {@code searches} is set, it must be one that the user gave. */
    private @Nullable Part after(Part part, boolean searches) throws ErrnoException {
        for (String path : ArchiveNames.successors(part.given())) {
            Part next = searches || given.contains(path) ? regularFileIfExists(path) : null;
            if (next != null) {
                return next;
            }
        }
        return null;
    }

    /**
     * Whether a file goes on where the parts so far end. A file that does not start as an archive does. But a cut can
     * also fall just before a header of a plain tar or a zip, and then the end of the previous part decides.
     */
    private boolean continues(List<Part> parts, Part next) throws IOException {
        if (!startsAnArchive(next)) {
            return true;
        }
        Part first = parts.get(0);
        Part last = parts.get(parts.size() - 1);
        if (last.size() != first.size() || first.size() == 0) {
            return false; // all but the last of split's parts have the same size
        }
        try (JoinedFile file = new JoinedFile(parts)) {
            return switch (ArchiveKind.of(file.bytesAt(0, TarBlocks.BYTES))) {
                // Zeros may be a member's data. Joining is safe here, because joined tars are read to the end.
                case TAR -> !endsWithZeros(file) || (ArchiveNames.isPartName(first.given()) && !keepsTarsApart);
                case ZIP -> !ZipEnd.endsAt(file, file.size());
                default -> false;
            };
        }
    }

    private static boolean endsWithZeros(JoinedFile file) throws ArchiveException {
        return TarBlocks.isZeros(file.bytesAt(Math.max(0, file.size() - TarBlocks.BYTES), TarBlocks.BYTES));
    }

    private static boolean startsAnArchive(Part part) throws ArchiveException {
        try (JoinedFile file = new JoinedFile(List.of(part))) {
            PeekableInput in = new PeekableInput(file.stream(0, file.size()));
            ArchiveKind kind = ArchiveKind.of(in.peek(TarBlocks.BYTES));
            if (kind != ArchiveKind.COMPRESSED) {
                return kind.isArchive();
            }
            try (Decompressor data = new Decompressor(in, ExpansionLimit.none())) {
                return ArchiveKind.of(data.readNBytes(TarBlocks.BYTES)).isArchive();
            } catch (IOException e) {
                return false; // the bytes in the middle of a stream only happened to look like the start of one
            }
        }
    }

    /** Refuses at once, and not after hours of reading, if a later part was given but the next one was not. */
    private void requireNoGap(Part last) throws IOException {
        List<String> missing = ArchiveNames.successors(last.given());
        List<String> later = missing;
        for (int gap = 0; gap < MAX_GAP && !later.isEmpty(); gap++) {
            later = ArchiveNames.successors(later.get(0));
            Part found = later.isEmpty() || !given.contains(later.get(0)) ? null : regularFile(later.get(0));
            if (found != null && !startsAnArchive(found)) {
                throw new UserError(
                        "cannot import " + found.given() + ": it is a later part of an archive, and the part "
                                + missing.get(0) + " is missing. Give all the parts.");
            }
        }
    }

    /** All the segments of the split zip that a file belongs to, or none if the file is not of a split zip. */
    private static List<Part> zipSegments(Part any) throws IOException {
        String lastPath = ArchiveNames.zipSegment(any.given(), 0);
        boolean isLast = lastPath.equals(any.given());
        Part last = isLast ? any : regularFileIfExists(lastPath);
        if (last == null) {
            throw missingSegment(any, lastPath);
        }
        int count;
        try (JoinedFile file = new JoinedFile(List.of(last))) {
            count = ZipEnd.countSegments(file);
        }
        if (count <= 1) {
            return List.of();
        }
        List<Part> segments = new ArrayList<>();
        for (int number = 1; number < count; number++) {
            String path = ArchiveNames.zipSegment(lastPath, number);
            Part segment = regularFileIfExists(path);
            if (segment == null && isLast && number == 1) {
                return List.of(); // the segments may have been joined into this file, which its reader finds out
            }
            if (segment == null) {
                throw missingSegment(any, path);
            }
            segments.add(segment);
        }
        segments.add(last);
        return segments;
    }

    private static UserError missingSegment(Part given, String missing) {
        return new UserError("cannot import " + given.given() + ": it is one file of a split zip, and " + missing
                + " is missing. Put all the zip's files in one directory.");
    }
}
