package io.balefs.pack.build;

import io.balefs.pack.ChunkChecksums;
import io.balefs.pack.IndexLayout;
import io.balefs.pack.PackEntry;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Writes the index file that {@link IndexLayout} describes, from entries that are given in their sorted order. The
 * fences go after the last block, so until then they wait in a scratch file and memory does not grow. One thread uses
 * it.
 */
public final class IndexWriter {
    private final String generation;
    private final Fd file;
    private final ChunkChecksums.Output out;
    private final Fd fenceFile;
    private final OutputStream fences;
    private final List<PackEntry> block = new ArrayList<>();
    private long offset = IndexLayout.HEADER_BYTES;
    private int entries;
    private ChunkChecksums chunkChecksums = ChunkChecksums.NONE;

    /** Both files must be empty. The second is scratch space. */
    public IndexWriter(String generation, Fd file, Fd fenceFile) throws IOException {
        this.generation = generation;
        this.file = file;
        this.fenceFile = fenceFile;
        out = new ChunkChecksums.Output(
                new BufferedOutputStream(FdStreams.output(file), Tuning.CURRENT.streamBufferBytes()));
        fences = new BufferedOutputStream(FdStreams.output(fenceFile));
        out.write(new byte[IndexLayout.HEADER_BYTES]); // only buffered here, and overwritten by finish
    }

    public void add(PackEntry entry) throws IOException {
        if (++entries > IndexLayout.MAX_ENTRIES) {
            throw new UserError("a pack holds at most 2 billion entries; pack the subdirectories separately");
        }
        block.add(entry);
        if (block.size() == IndexLayout.BLOCK_ENTRIES) {
            writeBlock();
        }
    }

    private void writeBlock() throws IOException {
        int textAt = block.size() * PackEntry.BYTES;
        ByteBuffer bytes = IndexLayout.buffer(
                textAt + block.stream().mapToInt(PackEntry::textBytes).sum() + IndexLayout.CRC_BYTES);
        for (PackEntry entry : block) {
            entry.write(bytes, textAt);
            textAt += entry.textBytes();
        }
        fences.write(IndexLayout.buffer(IndexLayout.FENCE_BYTES)
                .putLong(block.get(0).hash())
                .putInt(block.get(0).directory())
                .putInt(bytes.capacity())
                .putLong(offset)
                .array());
        append(bytes);
        block.clear();
    }

    /** Completes the file and returns its length. */
    public long finish() throws IOException {
        if (!block.isEmpty()) {
            writeBlock();
        }
        fences.flush();
        ByteBuffer header = IndexLayout.buffer(IndexLayout.HEADER_BYTES)
                .putLong(IndexLayout.MAGIC)
                .putInt(IndexLayout.FORMAT)
                .putInt(entries)
                .putLong(offset);
        try (NativeBuffer page = NativeBuffer.allocate(IndexLayout.PAGE_BYTES)) {
            int count;
            for (long at = 0;
                    (count = fenceFile.readAt(at, page, 0, IndexLayout.PAGE_BYTES - IndexLayout.CRC_BYTES)) > 0;
                    at += count) {
                append(IndexLayout.buffer(count + IndexLayout.CRC_BYTES).put(page.toArray(0, count)));
            }
            out.flush();
            page.bytes().put(0, withChecksum(header, 0));
            chunkChecksums = out.checksumsWithHeader(header.array());
            file.writeAt(0, page, 0, IndexLayout.HEADER_BYTES);
        }
        return offset;
    }

    /** The checksums of the file's chunks, once {@link #finish} has been called. */
    ChunkChecksums chunkChecksums() {
        return chunkChecksums;
    }

    private void append(ByteBuffer section) throws IOException {
        out.write(withChecksum(section, offset));
        offset += section.capacity();
    }

    private byte[] withChecksum(ByteBuffer section, long at) {
        int crc = IndexLayout.checksum(generation, at, section.array());
        return section.putInt(section.capacity() - IndexLayout.CRC_BYTES, crc).array();
    }
}
