package io.balefs.pack.archive;

import io.balefs.pack.archive.ArchiveException.Damage;
import io.balefs.pack.archive.ArchiveNotes.Kind;
import io.balefs.pack.archive.ArchiveSource.Part;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.InputStream;
import java.io.PushbackInputStream;
import java.util.List;
import java.util.function.LongConsumer;
import org.apache.commons.io.input.ProxyInputStream;

/** Reads the archives of one import, which share a limit on their expansion and a list of notes. One thread uses it. */
public final class ArchiveReader {
    /** How many bytes {@link #startsAsArchive} must be able to push back. */
    public static final int PEEK_BYTES = TarBlocks.BYTES;

    private final ExpansionLimit limit;
    private final ArchiveNotes notes = new ArchiveNotes();

    /** {@code allowanceBytes} is how much the archives may expand to, beyond 2,000 times their size. */
    public ArchiveReader(List<ArchiveSource> archives, long allowanceBytes) {
        limit = new ExpansionLimit(
                archives.stream().mapToLong(ArchiveSource::size).sum(),
                archives.stream().noneMatch(ArchiveSource::isPipe),
                allowanceBytes);
    }

    public ArchiveNotes notes() {
        return notes;
    }

    /**
     * Passes every member to the visitor. If the archive is refused, it throws a {@link UserError} with the archive's
     * name, the offset, the cause and a remedy.
     *
     * @param progress is told from time to time how many of the archive's bytes have been read
     */
    public void read(ArchiveSource archive, LongConsumer progress, MemberVisitor visitor) throws IOException {
        ArchiveContext context = new ArchiveContext(archive.description(), archive.name(), limit, notes);
        ArchiveOpener opener = new ArchiveOpener(context, visitor);
        if (archive.parts().size() > 1) {
            context.note(
                    Kind.PARTS,
                    "these " + HumanFormat.count(archive.parts().size()) + " files were read as one archive");
        }
        try {
            if (archive.isPipe()) {
                readPipe(archive, opener, progress);
                return;
            }
            try (JoinedFile file = new JoinedFile(archive.parts())) {
                opener.readFile(file, counted(file.stream(0, file.size()), progress, count -> {}), progress);
                progress.accept(file.size());
            }
            requireLastPartUsed(archive, context);
        } catch (ArchiveException e) {
            String remedy = remedy(archive, e);
            throw new UserError("cannot import " + archive.description() + ": " + e.getMessage()
                    + (remedy.isEmpty() ? "" : ". " + remedy + "."));
        }
    }

    /** Refuses a file that was taken for a part only because it is not an archive, such as a failed download. */
    private static void requireLastPartUsed(ArchiveSource archive, ArchiveContext context) throws ArchiveException {
        Part last = archive.parts().get(archive.parts().size() - 1);
        if (archive.parts().size() > 1 && context.bytesAfterEnd() >= last.size()) {
            throw new ArchiveException(
                    last.name() + " is neither an archive nor a part of one, because the archive ends before it",
                    "Fetch that file again, or move it away");
        }
    }

    private void readPipe(ArchiveSource archive, ArchiveOpener opener, LongConsumer progress) throws IOException {
        Fd pipe;
        try {
            pipe = archive.isStandardInput()
                    ? Fd.STANDARD_INPUT.duplicate()
                    : Fd.open(archive.parts().get(0).path(), Fd.O_RDONLY);
        } catch (ErrnoException e) {
            throw new UserError("cannot read " + archive.description(), e);
        }
        try (pipe) {
            opener.readStream(
                    counted(FdStreams.input(pipe), progress, limit::addArchiveBytes),
                    ArchiveMember.NOT_CONTIGUOUS,
                    false);
        }
    }

    private static PeekableInput counted(InputStream in, LongConsumer onPosition, LongConsumer onCount) {
        return new PeekableInput(new ProxyInputStream(in) {
            private long position;

            @Override
            protected void afterRead(int count) {
                position += Math.max(0, count);
                onPosition.accept(position);
                onCount.accept(Math.max(0, count));
            }
        });
    }

    /** What to do about a refusal. For damage, that depends on whether the archive came whole, in parts or from a pipe. */
    private static String remedy(ArchiveSource archive, ArchiveException failure) {
        if (failure.damage() == Damage.NONE) {
            return failure.remedy();
        }
        List<Part> parts = archive.parts();
        for (Part part : parts.subList(0, parts.size() - 1)) {
            if (part.size()
                    < parts.stream().limit(2).mapToLong(Part::size).max().orElseThrow()) {
                return part.name() + " is smaller than the other parts, so fetch it again";
            }
        }
        String last = parts.get(parts.size() - 1).given();
        List<String> next = ArchiveNames.successors(last);
        boolean truncated = failure.damage() == Damage.TRUNCATED;
        boolean namedAsPart = parts.size() > 1 || ArchiveNames.hasFirstCounter(last) || ArchiveNames.isPartName(last);
        String ownRemedy = failure.remedy().isEmpty() ? "" : ". " + failure.remedy();
        if (truncated && namedAsPart && !next.isEmpty()) {
            return "If it was cut into parts, give " + LocalPaths.name(next.get(0))
                    + " and the rest too; otherwise fetch it again" + ownRemedy;
        }
        String again = archive.isPipe() ? "Check the command that wrote it" : "Fetch it again";
        return truncated && !archive.isPipe() && ownRemedy.isEmpty()
                ? again + " or, if it was cut into parts, join them: cat PARTS | balefs pack --from - --packs DIR"
                : again + ownRemedy;
    }

    /** Whether a member's data starts as an archive does. The stream is left where it was. */
    public static boolean startsAsArchive(PushbackInputStream data) throws IOException {
        byte[] start = data.readNBytes(PEEK_BYTES);
        data.unread(start);
        return ArchiveKind.of(start) != ArchiveKind.OTHER;
    }

    /** Passes every member of an archive that is itself a member to the visitor. The names are the inner archive's own. */
    public void readInner(ArchiveMember archive, InputStream data, MemberVisitor visitor) throws IOException {
        ArchiveContext context = new ArchiveContext(archive.name(), LocalPaths.name(archive.name()), limit, notes);
        try {
            new ArchiveOpener(context, visitor).readStream(new PeekableInput(data), archive.offset(), true);
        } catch (ArchiveException e) {
            // An inner archive cannot be fetched again by itself, or piped in.
            String remedy = e.remedy().isEmpty() || e.remedy().contains("--from -")
                    ? "Leave that inner archive out with --exclude, or import without --nested"
                    : e.remedy();
            throw new ArchiveException("in " + archive.name() + " " + e.getMessage(), remedy);
        }
    }

    /** Refuses an archive whose members cannot be read where they lie. */
    public static void requirePlainTar(ArchiveSource archive) throws IOException {
        String obstacle = archive.isPipe() ? "a pipe" : archive.parts().size() > 1 ? "in parts" : null;
        if (obstacle == null) {
            try (JoinedFile file = new JoinedFile(archive.parts())) {
                obstacle = switch (ArchiveKind.of(file.bytesAt(0, TarBlocks.BYTES))) {
                    case ZIP -> "a zip";
                    case SEVEN_ZIP -> "a 7z";
                    case COMPRESSED -> "compressed";
                    case OTHER -> "not a tar";
                    case TAR, ZEROS -> null;
                };
            } catch (ArchiveException e) {
                throw new UserError("cannot import " + archive.description(), e);
            }
        }
        if (obstacle != null) {
            throw new UserError(archive.description() + " is " + obstacle
                    + ", and only a plain tar in one file can be indexed where it lies; leave out --index-only");
        }
    }

    /**
     * Passes every member of a pack's shard to the visitor, or throws a {@link UserError}.
     *
     * @param ours whether balefs wrote the shard. Then anything after its first end marker is damage.
     */
    public static void readShard(String path, boolean ours, MemberVisitor visitor) throws IOException {
        long size;
        try {
            size = Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0).size();
        } catch (ErrnoException e) {
            throw new UserError("cannot read " + path, e);
        }
        ArchiveNotes notes = new ArchiveNotes();
        ArchiveContext context = new ArchiveContext(path, path, ExpansionLimit.none(), notes);
        try (JoinedFile file = new JoinedFile(List.of(new Part(path, path, size)))) {
            TarFormat tar = new TarFormat(new PeekableInput(file.stream(0, size)), context, 0, () -> false);
            try {
                tar.read(visitor);
            } catch (ArchiveException e) {
                throw new UserError("cannot read " + path + ": at byte " + tar.offset() + ", " + e.getMessage());
            }
        }
        if (ours && (notes.has(Kind.JOINED) || notes.has(Kind.BYTES_AFTER))) {
            throw new UserError("cannot read " + path + ": it is corrupt: more data follows an end marker");
        }
    }
}
