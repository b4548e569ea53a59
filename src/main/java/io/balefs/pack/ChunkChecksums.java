package io.balefs.pack;

import java.io.FilterOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.zip.CRC32C;

/**
 * The CRC-32C of each 2 MiB of a shard or an index, as the manifest records them. The other checksums of a pack cover one
 * packed file or one block of the index. These let a mount verify a whole chunk that another node has sent, before it keeps
 * the chunk.
 *
 * @param base64 the checksums as little-endian u32, in Base64; empty if the manifest has none
 */
public record ChunkChecksums(String base64) {
    /** This is part of the pack format, and must equal the size of the data cache's chunks. */
    public static final int CHUNK_BYTES = 2 << 20;

    public static final ChunkChecksums NONE = new ChunkChecksums("");

    /** The checksums of a file of this size. There are none if the manifest lacks them, or if their text is damaged. */
    public IntBuffer decode(long sizeBytes) {
        try {
            IntBuffer checksums = ByteBuffer.wrap(Base64.getDecoder().decode(base64))
                    .order(ByteOrder.LITTLE_ENDIAN)
                    .asIntBuffer();
            return checksums.limit() == (sizeBytes + CHUNK_BYTES - 1) / CHUNK_BYTES ? checksums : IntBuffer.allocate(0);
        } catch (IllegalArgumentException e) {
            return IntBuffer.allocate(0);
        }
    }

    /** Works out the checksums of the bytes that pass through it. One thread uses it. */
    public static final class Output extends FilterOutputStream {
        private final CRC32C current = new CRC32C();
        private final List<Integer> complete = new ArrayList<>();
        private long sizeBytes;

        public Output(OutputStream out) {
            super(out);
        }

        @Override
        public void write(int one) throws IOException {
            write(new byte[] {(byte) one}, 0, 1);
        }

        @Override
        public void write(byte[] bytes, int at, int length) throws IOException {
            out.write(bytes, at, length);
            for (int done = 0; done < length; ) {
                int count = (int) Math.min(length - done, CHUNK_BYTES - sizeBytes % CHUNK_BYTES);
                current.update(bytes, at + done, count);
                done += count;
                sizeBytes += count;
                if (sizeBytes % CHUNK_BYTES == 0) {
                    complete.add((int) current.getValue());
                    current.reset();
                }
            }
        }

        /** The checksums of everything that has been written. */
        public ChunkChecksums checksums() {
            return checksumsWithHeader(new byte[0]);
        }

        /** As {@link #checksums}, for a file whose first bytes were written as zeros and then overwritten with a header. */
        public ChunkChecksums checksumsWithHeader(byte[] header) {
            ByteBuffer all = IndexLayout.buffer((int) ((sizeBytes + CHUNK_BYTES - 1) / CHUNK_BYTES) * Integer.BYTES);
            complete.forEach(all::putInt);
            if (all.hasRemaining()) {
                all.putInt((int) current.getValue());
            }
            if (header.length > 0) {
                // For inputs of one length, crc(a ^ b) = crc(a) ^ crc(b) ^ crc(zeros).
                int length = (int) Math.min(sizeBytes, CHUNK_BYTES);
                all.putInt(0, all.getInt(0) ^ crcOf(Arrays.copyOf(header, length)) ^ crcOf(new byte[length]));
            }
            return new ChunkChecksums(Base64.getEncoder().encodeToString(all.array()));
        }

        private static int crcOf(byte[] bytes) {
            CRC32C crc = new CRC32C();
            crc.update(bytes);
            return (int) crc.getValue();
        }
    }
}
