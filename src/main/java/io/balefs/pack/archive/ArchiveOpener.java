package io.balefs.pack.archive;

import io.balefs.pack.archive.ArchiveNotes.Kind;
import io.balefs.pack.archive.ArchiveSource.Part;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.TemporaryDirectory;
import java.io.IOException;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.function.LongConsumer;
import org.apache.commons.io.IOUtils;
import org.jspecify.annotations.Nullable;

/**
 * Reads one archive: recognises its format by its content, takes off any compression, and hands the members to a visitor.
 * A failure leaves it with the offset where it was found.
 */
final class ArchiveOpener {
    /** A web server sometimes compresses a compressed file again. Nothing sound has more layers than this. */
    private static final int MAX_COMPRESSION_LAYERS = 3;

    private static final long FIRST_BLOCK_BYTES = 8 << 20;

    private final ArchiveContext context;
    private final MemberVisitor visitor;
    private int layers;
    private @Nullable ArchiveFormat format;

    ArchiveOpener(ArchiveContext context, MemberVisitor visitor) {
        this.context = context;
        this.visitor = visitor;
    }

    /** Reads an archive that is in files. {@code in} is a stream of the same bytes. */
    void readFile(JoinedFile file, PeekableInput in, LongConsumer progress) throws IOException {
        try {
            ArchiveKind kind = kindOf(in);
            if (kind == ArchiveKind.TAR
                    || kind == ArchiveKind.COMPRESSED
                    || (kind == ArchiveKind.ZEROS && ZipEnd.find(file, file.size()) == null)) {
                readInOrder(in, 0, () -> false);
            } else {
                readByDirectory(file, kind, progress);
            }
        } catch (ArchiveException e) {
            throw located(e);
        }
    }

    /** Reads an archive that can only be read in order. The other parameters are those of {@link TarFormat}. */
    void readStream(PeekableInput in, long startInFile, boolean isKnownWhole) throws IOException {
        try {
            readInOrder(in, startInFile, () -> isKnownWhole);
        } catch (ArchiveException e) {
            throw located(e);
        }
    }

    private ArchiveException located(ArchiveException failure) {
        return failure.at(
                "at byte " + (format == null ? 0 : format.offset()) + (layers > 0 ? " after decompression" : ""));
    }

    private static ArchiveKind kindOf(PeekableInput in) throws ArchiveException {
        byte[] start = in.peek(TarBlocks.BYTES);
        ArchiveKind kind = ArchiveKind.of(start);
        if (kind == ArchiveKind.OTHER) {
            ArchiveKind.refuseIfRecognised(start);
        }
        return kind;
    }

    private void readInOrder(PeekableInput in, long startInFile, BooleanSupplier isKnownWhole) throws IOException {
        ArchiveKind kind = kindOf(in);
        switch (kind) {
            case TAR, ZEROS -> read(new TarFormat(in, context, startInFile, isKnownWhole));
            case COMPRESSED -> decompress(in);
            default -> {
                if (kind == ArchiveKind.OTHER && layers > 0) {
                    // Damage can garble the start too, and shows only at the checksum that ends the first block.
                    IOUtils.skip(in, FIRST_BLOCK_BYTES);
                    throw new ArchiveException(
                            "it is not a tar, a zip or a 7z, but some other compressed file",
                            "Decompress it into a directory, and pack the directory");
                }
                readFromCopy(in, kind);
            }
        }
    }

    private void decompress(PeekableInput in) throws IOException {
        if (layers == MAX_COMPRESSION_LAYERS) {
            throw new ArchiveException(
                    "it is compressed more than " + MAX_COMPRESSION_LAYERS + " times over", "Decompress it first");
        }
        layers++;
        try (Decompressor data = new Decompressor(in, context.limit())) {
            try {
                readInOrder(new PeekableInput(data), ArchiveMember.NOT_CONTIGUOUS, data::isKnownWhole);
            } catch (ArchiveException e) {
                // A tar that lacks only its end marker has a remedy of its own, and may be sound.
                boolean isCut = e.damage() == ArchiveException.Damage.TRUNCATED
                        && e.remedy().isEmpty();
                throw isCut && data.strayBytes() > 0
                        ? ArchiveException.corrupt("its compressed data stops before the end, and other bytes follow")
                        : e;
            }
            if (data.strayBytes() > 0) {
                context.noteIgnored(Kind.BYTES_AFTER, data.strayBytes(), "after the end of the compressed data");
            }
        }
    }

    /** A zip or a 7z has its directory at its end, so one that comes as a stream is first copied to a temporary file. */
    private void readFromCopy(PeekableInput in, ArchiveKind kind) throws IOException {
        try (TemporaryDirectory directory = new TemporaryDirectory("balefs-archive-")) {
            String path = LocalPaths.join(directory.path(), "copy");
            long size;
            try (Fd copy = Fd.CWD.open(Name.of(path), Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL, 0600)) {
                size = in.transferTo(FdStreams.output(copy));
            } catch (ErrnoException e) {
                throw new ArchiveException(
                        "it has to be copied to " + TemporaryDirectory.defaultParent()
                                + " to be read, and that failed (" + e.getMessage() + ")",
                        "Set TMPDIR to a place with room for it");
            }
            try (JoinedFile file = new JoinedFile(List.of(new Part(path, path, size)))) {
                readByDirectory(file, kind, position -> {});
            }
        }
    }

    private void readByDirectory(JoinedFile file, ArchiveKind kind, LongConsumer progress) throws IOException {
        if (kind == ArchiveKind.ZIP || (kind != ArchiveKind.SEVEN_ZIP && ZipEnd.find(file, file.size()) != null)) {
            read(new ZipFormat(file, context, progress));
        } else if (kind == ArchiveKind.SEVEN_ZIP || SevenZipFormat.findStart(file) >= 0) {
            read(new SevenZipFormat(file, context, progress));
        } else {
            throw new ArchiveException(
                    "it is not a tar, a zip or a 7z",
                    "If it is a later part of an archive that was cut up, give the first part too, or pipe all the parts"
                            + " in order into --from -");
        }
    }

    private void read(ArchiveFormat chosen) throws IOException {
        format = chosen;
        chosen.read(visitor);
    }
}
