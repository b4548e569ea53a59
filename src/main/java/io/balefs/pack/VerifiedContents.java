package io.balefs.pack;

import io.balefs.source.SourceFile;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.stream.IntStream;

/**
 * Reads the bytes of packed files and checks them against their checksums. Each thread has its own buffers.
 *
 * <p>A small file has one checksum, in its entry. A large file is divided into pieces of {@link #PIECE_BYTES}, and has
 * a checksum for each piece in its shard's sums file. A checksum there is a u32 CRC-32C followed by its complement, so
 * that damage to the sums file itself can be recognized.
 */
public final class VerifiedContents {
    public static final int PIECE_BYTES = 128 << 10;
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

    private VerifiedContents() {}

    private static ThreadLocal<NativeBuffer> buffer(int bytes) {
        return ThreadLocal.withInitial(() -> NativeBuffer.allocate(bytes + NativeBuffer.PAGE_BYTES));
    }

    /** Reads a range of a large file, or the whole of a small one. */
    @MayRestart
    public static void read(PackFiles files, PackEntry entry, long offset, NativeBuffer into, int at, int length)
            throws IOException {
        long size = entry.attributes().size();
        if (entry.isSmall()) {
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
            readPieces(
                    files, entry, start, (int) Math.min(size - start, (skip + count + PIECE_BYTES - 1) & -PIECE_BYTES));
            SPAN.get().copyTo(skip, into, at + done, count);
            done += count;
        }
    }

    /** Reads whole pieces into {@link #SPAN}, after their checksums. */
    private static void readPieces(PackFiles files, PackEntry entry, long start, int length) throws IOException {
        int pieces = (length + PIECE_BYTES - 1) / PIECE_BYTES;
        NativeBuffer span = SPAN.get();
        ByteBuffer sums = SUMS.get().bytes();
        files.read(
                PartId.sumsOf(entry.shard()),
                (entry.firstPieceChecksum() + start / PIECE_BYTES) * SUM_BYTES,
                SUMS.get(),
                0,
                pieces * SUM_BYTES,
                () -> IntStream.range(0, pieces)
                        .allMatch(i -> sums.getInt(i * SUM_BYTES) == ~sums.getInt(i * SUM_BYTES + 4)));
        files.read(
                PartId.shard(entry.shard()),
                entry.offset() + start,
                span,
                0,
                length,
                () -> IntStream.range(0, pieces)
                        .allMatch(i -> sums.getInt(i * SUM_BYTES)
                                == span.crc32c(i * PIECE_BYTES, Math.min(PIECE_BYTES, length - i * PIECE_BYTES))));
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
