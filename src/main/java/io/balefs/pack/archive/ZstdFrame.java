package io.balefs.pack.archive;

import com.github.luben.zstd.Zstd;
import com.github.luben.zstd.ZstdDecompressCtx;
import com.github.luben.zstd.ZstdException;
import io.balefs.sys.BlockInput;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;

/** One zstd frame. The library's own streams read on past a frame's end, and fail on any padding that they find there. */
final class ZstdFrame extends BlockInput {
    private static final int INPUT_BYTES = 32 << 10;

    /** The largest window that zstd can write, with {@code --long=31}, as a power of two. */
    private static final int MAX_WINDOW_LOG = 31;

    private final PeekableInput source;
    private final ZstdDecompressCtx decoder = new ZstdDecompressCtx().setLongMax(MAX_WINDOW_LOG);
    private final ByteBuffer input = ByteBuffer.allocate(INPUT_BYTES).limit(0);
    private boolean ended;

    ZstdFrame(PeekableInput source) {
        this.source = source;
    }

    @Override
    public int read(byte[] into, int at, int length) throws IOException {
        ByteBuffer output = ByteBuffer.wrap(into, at, length);
        while (!ended && length > 0) {
            ended = decode(output);
            if (ended) {
                source.unread(input.remaining());
            }
            if (output.position() > at) {
                return output.position() - at;
            }
            if (!ended && !input.hasRemaining()) {
                int count = source.read(input.array(), 0, INPUT_BYTES);
                if (count < 0) {
                    throw new EOFException();
                }
                input.position(0).limit(count);
            }
        }
        return length == 0 ? 0 : -1;
    }

    /** Returns whether the frame has ended. */
    private boolean decode(ByteBuffer output) throws ArchiveException {
        try {
            return decoder.decompressByteBufferStream(output, input);
        } catch (ZstdException e) {
            if (Math.abs(e.getErrorCode()) == Zstd.errDictionaryWrong()) {
                throw new ArchiveException(
                        "it was compressed with a zstd dictionary",
                        "Pipe it through zstd -dc -D DICTIONARY into --from -");
            }
            throw e;
        }
    }

    @Override
    public void close() {
        decoder.close();
    }
}
