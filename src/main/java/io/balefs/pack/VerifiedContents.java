package io.balefs.pack;

import io.balefs.source.SourceFile;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import java.util.List;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * Reads the bytes of packed files and checks them against their checksums. Each thread has its own buffers.
 *
 * <p>A small file has a checksum in its entry, and one more for each piece of 128 KiB if it has several. A large file has a
 * checksum for each piece in its shard's sums file. A checksum there is a u32 CRC-32C followed by its complement, so
 * that damage to the sums file itself can be recognized.
 */
public final class VerifiedContents {
    private static final int PIECE_BYTES = PackEntry.PIECE_BYTES;
    public static final int SUM_BYTES = 8;

    /** A span is the run of whole pieces that is read in one call. */
    private static final int SPAN_BYTES = 8 * PIECE_BYTES;

    private static final ThreadLocal<NativeBuffer> SPAN = buffer(SPAN_BYTES);
    private static final ThreadLocal<NativeBuffer> SUMS = buffer(NativeBuffer.PAGE_BYTES);
    private static final ThreadLocal<NativeBuffer> WHOLE = buffer(PackEntry.MAX_SMALL_BYTES);

    /** Receives a file's bytes in order. Each call's bytes are at the start of the buffer. */
    public interface Sink {
        void accept(long offset, NativeBuffer bytes, int length) throws IOException;
    }

    /** A range of one of a pack's files. */
    public record Range(PartId part, long offset, long length) {}

    private VerifiedContents() {}

    /** What reading the whole of a packed file needs: its bytes and, for a large file, its checksums. */
    public static List<Range> rangesOf(PackEntry entry) {
        long size = entry.attributes().size();
        Range bytes = new Range(PartId.shard(entry.shard()), entry.offset(), size);
        if (entry.isSmall()) {
            return List.of(bytes);
        }
        long pieces = (size + PIECE_BYTES - 1) / PIECE_BYTES;
        return List.of(
                bytes,
                new Range(PartId.sumsOf(entry.shard()), entry.firstPieceChecksum() * SUM_BYTES, pieces * SUM_BYTES));
    }

    private static ThreadLocal<NativeBuffer> buffer(int bytes) {
        return ThreadLocal.withInitial(() -> NativeBuffer.allocate(bytes + NativeBuffer.PAGE_BYTES));
    }

    /** Reads the whole of a small file, or any range of a file that {@link PackEntry#isCheckedInPieces}. */
    @MayRestart
    public static void read(PackFiles files, PackEntry entry, long offset, NativeBuffer into, int at, int length)
            throws IOException {
        long size = entry.attributes().size();
        if (entry.isSmall() && length == size) {
            files.read(
                    PartId.shard(entry.shard()),
                    entry.offset(),
                    into,
                    at,
                    length,
                    () -> into.crc32c(at, length) == entry.checksum());
            return;
        }
        for (int done = 0; done < length; ) {
            long start = (offset + done) / PIECE_BYTES * PIECE_BYTES;
            int skip = (int) (offset + done - start);
            int count = Math.min(length - done, SPAN_BYTES - skip);
            int spanBytes = (int) Math.min(size - start, (skip + count + PIECE_BYTES - 1) & -PIECE_BYTES);
            if (spanBytes == count) {
                readPieces(files, entry, start, into, at + done, count);
            } else {
                readPieces(files, entry, start, SPAN.get(), 0, spanBytes);
                SPAN.get().copyTo(skip, into, at + done, count);
            }
            done += count;
        }
    }

    private static void readPieces(PackFiles files, PackEntry entry, long start, NativeBuffer into, int at, int length)
            throws IOException {
        int pieces = PackEntry.piecesOf(length);
        IntUnaryOperator expected = entry.isSmall()
                ? piece -> entry.pieceChecksum((int) (start / PIECE_BYTES) + piece)
                : readSums(files, entry, start, pieces);
        files.read(
                PartId.shard(entry.shard()),
                entry.offset() + start,
                into,
                at,
                length,
                () -> IntStream.range(0, pieces)
                        .allMatch(piece -> expected.applyAsInt(piece) == checksumOf(into, at, length, piece)));
    }

    /** Reads checksums of a large file. The result holds until this thread's next call. */
    private static IntUnaryOperator readSums(PackFiles files, PackEntry entry, long start, int pieces)
            throws IOException {
        ByteBuffer sums = SUMS.get().bytes();
        files.read(
                PartId.sumsOf(entry.shard()),
                (entry.firstPieceChecksum() + start / PIECE_BYTES) * SUM_BYTES,
                SUMS.get(),
                0,
                pieces * SUM_BYTES,
                () -> IntStream.range(0, pieces)
                        .allMatch(i -> sums.getInt(i * SUM_BYTES) == ~sums.getInt(i * SUM_BYTES + 4)));
        return piece -> sums.getInt(piece * SUM_BYTES);
    }

    private static int checksumOf(NativeBuffer bytes, int at, int length, int piece) {
        return bytes.crc32c(at + piece * PIECE_BYTES, Math.min(PIECE_BYTES, length - piece * PIECE_BYTES));
    }

    /** The checksums of a small file, with those of its pieces, from its verified bytes in a buffer. */
    public static Checksums.Whole withPieces(PackEntry entry, NativeBuffer bytes, int at) {
        int size = (int) entry.attributes().size();
        return new Checksums.Whole(
                entry.checksum(),
                IntBuffer.wrap(IntStream.range(0, PackEntry.piecesOf(size))
                        .map(piece -> checksumOf(bytes, at, size, piece))
                        .toArray()));
    }

    /** Passes a whole file to the sink. */
    public static void stream(PackFiles files, PackEntry entry, Sink sink) throws IOException {
        long size = entry.attributes().size();
        for (long offset = 0; offset < size; offset += PackEntry.MAX_SMALL_BYTES) {
            int length = (int) Math.min(PackEntry.MAX_SMALL_BYTES, size - offset);
            read(files, entry, offset, WHOLE.get(), 0, length);
            sink.accept(offset, WHOLE.get(), length);
        }
    }

    /** Whether a file on the source has the same first {@code length} bytes as the packed file. */
    public static boolean matches(PackFiles files, PackEntry entry, SourceFile file, long length) throws IOException {
        NativeBuffer packed = WHOLE.get();
        NativeBuffer original = SPAN.get();
        for (long offset = 0; offset < length; offset += PackEntry.MAX_SMALL_BYTES) {
            int loaded =
                    (int) Math.min(PackEntry.MAX_SMALL_BYTES, entry.attributes().size() - offset);
            read(files, entry, offset, packed, 0, loaded);
            int compared = (int) Math.min(loaded, length - offset);
            for (int at = 0; at < compared; at += SPAN_BYTES) {
                int count = Math.min(SPAN_BYTES, compared - at);
                if (file.read(offset + at, original, 0, count) != count
                        || !original.bytes()
                                .slice(0, count)
                                .equals(packed.bytes().slice(at, count))) {
                    return false;
                }
            }
        }
        return true;
    }
}
