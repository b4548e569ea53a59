package io.balefs.pack.archive;

import io.balefs.sys.BlockInput;
import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;
import org.tukaani.xz.MemoryLimitException;
import org.tukaani.xz.UnsupportedOptionsException;

/**
 * Decompresses a file that is any number of compressed streams in a row, as parallel compressors and {@code cat} make
 * them. Zeros after a stream are padding. Any other bytes that do not start a stream end the data, and are counted.
 */
final class Decompressor extends BlockInput {
    private final PeekableInput in;
    private final ExpansionLimit limit;
    private @Nullable Compression compression;
    private @Nullable InputStream stream;
    private byte[] previousStart = {};
    private long streams;
    private long strayBytes;

    Decompressor(PeekableInput in, ExpansionLimit limit) {
        this.in = in;
        this.limit = limit;
    }

    /** How many bytes after the last stream were ignored. It is known once the data has been read to its end. */
    long strayBytes() {
        return strayBytes;
    }

    /**
     * Whether the data, once it has been read to its end, is known not to have been cut. A cut between two streams leaves no
     * trace, and neither does any cut in a file made by compress, which has no checksum and no end of its own.
     */
    boolean isKnownWhole() {
        return streams == 1 && compression != Compression.COMPRESS && strayBytes == 0;
    }

    @Override
    public int read(byte[] into, int at, int length) throws ArchiveException {
        try {
            while (length > 0) {
                stream = stream != null ? stream : nextStream();
                if (stream == null) {
                    return -1;
                }
                int count = stream.read(into, at, length);
                if (count >= 0) {
                    limit.charge(count);
                    return count;
                }
                close();
            }
            return 0;
        } catch (IOException | RuntimeException e) {
            throw explain(e);
        }
    }

    private @Nullable InputStream nextStream() throws IOException {
        long end = in.position();
        if (!in.skipZeros()) {
            return null;
        }
        byte[] start = in.peek(Compression.SIGNATURE_BYTES);
        Compression next = Compression.of(start);
        // The file ends after bytes that are the beginning of the previous stream's signature.
        if (next == null && compression != null && Arrays.mismatch(start, previousStart) == start.length) {
            throw cutInside(compression);
        }
        // The signatures of lzma and compress are so short that stray bytes could have them.
        boolean weak = next == Compression.LZMA || next == Compression.COMPRESS;
        if (next == null || (weak && compression != null && next != compression)) {
            in.skipToEnd();
            strayBytes = in.position() - end;
            return null;
        }
        compression = next;
        previousStart = start;
        streams++;
        return next.open(in);
    }

    private ArchiveException explain(Exception failure) {
        if (failure instanceof ArchiveException || compression == null) {
            return ArchiveException.of(failure);
        }
        String program = compression.program();
        if (failure instanceof MemoryLimitException || failure instanceof UnsupportedOptionsException) {
            return new ArchiveException(
                    "its " + program + " data is beyond what balefs can decompress (" + failure.getMessage() + ")",
                    "Pipe it through " + program + " -dc into --from -");
        }
        return in.wasOverrun() ? cutInside(compression) : ArchiveException.of(failure);
    }

    private static ArchiveException cutInside(Compression compression) {
        return ArchiveException.truncated("it ends inside its " + compression.program() + " data");
    }

    @Override
    public void close() throws IOException {
        if (stream != null) {
            stream.close();
            stream = null;
        }
    }
}
