package io.balefs.pack.archive;

import io.balefs.pack.archive.ArchiveException.Damage;
import io.balefs.pack.archive.ArchiveNotes.Kind;
import io.balefs.sys.Attributes;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.util.Arrays;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Reads v7, ustar, GNU and pax tars, and reads on through tars that were joined, as {@code tar --ignore-zeros} does. The
 * stream is always read to its very end, which also checks a compressor's own checksum.
 */
final class TarFormat implements ArchiveFormat {
    private static final int BLOCK = TarBlocks.BYTES;
    private static final String KNOWN_TYPES = "\0" + "01234567DS";

    private final PeekableInput in;
    private final ArchiveContext context;
    private final long startInFile;
    private final BooleanSupplier isKnownWhole;
    private long offset;

    /**
     * @param startInFile where the tar starts in a file that its members can be read from in place, or
     *     {@link ArchiveMember#NOT_CONTIGUOUS}
     * @param isKnownWhole tells, once the stream has ended, whether something around the tar shows that it was not cut
     */
    TarFormat(PeekableInput in, ArchiveContext context, long startInFile, BooleanSupplier isKnownWhole) {
        this.in = in;
        this.context = context;
        this.startInFile = startInFile;
        this.isKnownWhole = isKnownWhole;
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public void read(MemberVisitor visitor) throws IOException {
        long tars = 0;
        do {
            boolean hasMembers = false;
            PaxRecords global = new PaxRecords();
            for (TarHeader header; (header = nextHeader(global)) != null; hasMembers = true) {
                readMember(header, visitor);
            }
            tars += hasMembers ? 1 : 0;
        } while (skipToNextTar(tars > 0));
        if (tars > 1) {
            context.note(Kind.JOINED, HumanFormat.count(tars) + " tars were joined in it, and all were imported");
        }
    }

    private @Nullable TarHeader nextHeader(PaxRecords global) throws IOException {
        offset = in.position();
        return TarHeader.read(in, global);
    }

    private void readMember(TarHeader header, MemberVisitor visitor) throws IOException {
        char flag = header.typeFlag();
        if (flag == 'M' || header.pax().get("GNU.volume.filename") != null) {
            throw ArchiveException.unsupported(
                    "it is a later volume of a multi-volume tar, which balefs does not read", "tar --multi-volume");
        }
        boolean isFile = header.fileType() == Attributes.REGULAR && flag != '1';
        long storedSize = isFile || hasBody(header) ? header.storedSize() : 0;
        MemberStream stored = new MemberStream(in, storedSize, () -> endsInside(header));
        if (flag != 'V') { // a volume's label is not a member
            SparseStream sparse = isFile ? SparseStream.open(header, in, stored) : null;
            long size = sparse != null ? sparse.size() : isFile ? storedSize : 0;
            boolean inPlace = sparse == null && startInFile != ArchiveMember.NOT_CONTIGUOUS;
            ArchiveMember member =
                    header.describe(size, inPlace ? startInFile + in.position() : ArchiveMember.NOT_CONTIGUOUS);
            noteChanges(header);
            if (sparse != null) {
                context.limit().charge(Math.max(0, size - storedSize));
                new MemberStream(
                                sparse,
                                size,
                                () -> ArchiveException.corrupt(header.name() + " is shorter than its map"))
                        .passTo(visitor, member);
            } else {
                context.limit().requireRoomFor(size);
                (isFile ? stored : new MemberStream(stored, 0, () -> endsInside(header))).passTo(visitor, member);
            }
        }
        stored.drain();
        if (in.take(TarBlocks.padding(storedSize)).length < TarBlocks.padding(storedSize)) {
            throw endsInside(header);
        }
    }

    private static ArchiveException endsInside(TarHeader header) {
        return ArchiveException.truncated("it ends inside " + header.name());
    }

    /**
     * Whether data follows the header of a member that is not a regular file. Some writers put the file's size in the
     * header of a link or a directory with no data after it, so the size alone does not say. Data does follow a
     * directory in an incremental dump, where it lists the names, and some writers repeat a file's data after each of
     * its hard links.
     */
    private boolean hasBody(TarHeader header) throws ArchiveException {
        byte[] next = in.peek(BLOCK);
        return header.typeFlag() == 'D' || !(TarBlocks.isZeros(next) || TarBlocks.isHeader(next));
    }

    private void noteChanges(TarHeader header) {
        if (header.unreadableField() != null) {
            context.note(
                    Kind.UNREADABLE_FIELD,
                    "the " + header.unreadableField() + " of " + header.name()
                            + " is not a valid number, so a default was used");
        }
        if (KNOWN_TYPES.indexOf(header.typeFlag()) < 0) {
            context.note(
                    Kind.UNKNOWN_TYPE,
                    header.name() + " has the unknown type '" + header.typeFlag()
                            + "', and was imported as a regular file");
        }
        if (header.pax().hasExtendedAttributes()) {
            context.note(
                    Kind.EXTENDED_ATTRIBUTES,
                    "the extended attributes or ACL of " + header.name() + " were dropped, because packs hold none");
        }
    }

    /** Reads an end marker and the padding after it, and returns whether another tar starts there. */
    private boolean skipToNextTar(boolean sawMembers) throws ArchiveException {
        offset = in.position();
        if (in.peek(1).length == 0) {
            if (!isKnownWhole.getAsBoolean()) {
                throw new ArchiveException(
                        "it is truncated between two members, or was written without tar's end marker",
                        "If you know that no member is missing, add the marker to the uncompressed tar: (cat FILE; head"
                                + " -c 1024 /dev/zero) | balefs pack --from - --packs DIR",
                        Damage.TRUNCATED);
            }
            context.note(
                    Kind.NO_END_MARKER,
                    "the tar has no end marker. Either its writer left the marker out, or members are missing because"
                            + " it was cut before it was compressed or archived");
            return false;
        }
        byte[] next = in.peek(BLOCK);
        while (next.length > 0 && TarBlocks.isZeros(next)) {
            in.take(BLOCK);
            next = in.peek(BLOCK);
        }
        if (next.length == 0 || TarBlocks.isHeader(next)) {
            return next.length > 0;
        }
        if (!sawMembers) {
            throw ArchiveException.corrupt("it starts with zeros, and what follows them is not a tar");
        }
        skipStrayBytes(in.position() - offset == BLOCK);
        return false;
    }

    /**
     * Skips what follows the end of the tar, unless it looks like the rest of a tar in which zeros have replaced a header.
     * It does if it has a header anywhere, or if half an end marker is before it and a whole one ends it.
     */
    private void skipStrayBytes(boolean afterSingleZeroBlock) throws ArchiveException {
        long start = in.position();
        long zeroBlocks = 0;
        for (byte[] window = in.peek(2 * BLOCK); window.length > 0; window = in.peek(2 * BLOCK)) {
            for (int at = 0; at < BLOCK; at++) {
                if (TarBlocks.hasMagic(window, at) && TarBlocks.isHeader(Arrays.copyOfRange(window, at, at + BLOCK))) {
                    throw window.length < at + BLOCK
                            ? ArchiveException.truncated("it ends inside a header")
                            : moreFollows();
                }
            }
            zeroBlocks = TarBlocks.isZeros(in.take(BLOCK)) ? zeroBlocks + 1 : 0;
        }
        if (afterSingleZeroBlock && zeroBlocks >= 2) {
            throw moreFollows();
        }
        context.noteIgnored(Kind.BYTES_AFTER, in.position() - start, "after the end of the tar");
    }

    private ArchiveException moreFollows() {
        return new ArchiveException(
                "more data follows an end marker, and it is the rest of a tar: either zeros have replaced a header, or"
                        + " this tar was written over a longer one",
                "Fetch it again or, to import only what tar extracts, pipe the first " + (offset + BLOCK)
                        + " bytes of the uncompressed tar into --from -",
                Damage.NONE);
    }
}
