package io.balefs.pack.build;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.pack.Checksums;
import io.balefs.pack.ChunkChecksums;
import io.balefs.pack.DataLocation;
import io.balefs.pack.Manifest;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.attribute.FileTime;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveOutputStream;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.apache.commons.io.function.IOConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Writes members to GNU tar files. Once a shard is full, the next sample starts a new one, so no sample is split; see
 * {@link SampleKeys}. One thread uses it.
 */
public final class ShardWriter {
    private final WorkDirectory work;
    private final ShardTable shards;
    private final long shardBytes;
    private final IOConsumer<Manifest.Shard> onComplete;
    private @Nullable OpenShard current;
    private byte[] lastSampleKey = new byte[0];
    private int startedShards;

    private record OpenShard(
            String name, TarArchiveOutputStream tar, ChecksumWriter checksums, ChunkChecksums.Output chunks) {}

    /** {@code onComplete} is called for each shard once the shard is safe on disk. */
    public ShardWriter(WorkDirectory work, ShardTable shards, long shardBytes, IOConsumer<Manifest.Shard> onComplete) {
        this.work = work;
        this.shards = shards;
        this.shardBytes = shardBytes;
        this.onComplete = onComplete;
    }

    /** Latin-1 maps each byte to one character and back, so any name passes through unchanged. */
    private static String latin1(byte[] bytes) {
        return new String(bytes, ISO_8859_1);
    }

    public DataLocation writeFile(SourcePath path, Attributes attributes, InputStream data) throws IOException {
        TarArchiveEntry header = new TarArchiveEntry(latin1(path.bytes()), TarConstants.LF_NORMAL);
        header.setSize(attributes.size());
        OpenShard shard = begin(path, header, attributes);
        long offset = shard.tar.getBytesWritten();
        Checksums checksums = shard.checksums.copy(data, attributes.size(), shard.tar);
        shard.tar.closeArchiveEntry();
        return new DataLocation(shards.numberOf(shard.name), offset, checksums);
    }

    /**
     * Writes a member that has no data: a directory, a symlink or, if the attributes are a regular file's, a hard link.
     */
    public void writeHeader(SourcePath path, Attributes attributes, Name target) throws IOException {
        TarArchiveEntry header = attributes.isDirectory()
                ? new TarArchiveEntry(latin1(path.bytes()) + "/", TarConstants.LF_DIR)
                : new TarArchiveEntry(
                        latin1(path.bytes()), attributes.isSymlink() ? TarConstants.LF_SYMLINK : TarConstants.LF_LINK);
        header.setLinkName(latin1(target.bytes()));
        begin(path, header, attributes).tar.closeArchiveEntry();
    }

    /** Writes a member's header, into a new shard if the current shard is full. */
    private OpenShard begin(SourcePath path, TarArchiveEntry header, Attributes attributes) throws IOException {
        byte[] key = SampleKeys.of(path);
        if (current != null && current.tar.getBytesWritten() >= shardBytes && !Arrays.equals(key, lastSampleKey)) {
            finish();
        }
        lastSampleKey = key;
        if (current == null) {
            String name = work.name("shard", String.format(Locale.ROOT, "-%06d.tar", startedShards++));
            ChunkChecksums.Output chunks = new ChunkChecksums.Output(work.create(name));
            current = new OpenShard(
                    name,
                    new TarArchiveOutputStream(chunks, ISO_8859_1.name()),
                    new ChecksumWriter(() -> work.create(name + ".sums")),
                    chunks);
            current.tar.setLongFileMode(TarArchiveOutputStream.LONGFILE_GNU);
            current.tar.setBigNumberMode(TarArchiveOutputStream.BIGNUMBER_STAR);
        }
        // A directory's files may be in the next shard, and tar must still be able to write them.
        header.setMode((attributes.mode() & 07777) | (attributes.isDirectory() ? 0700 : 0));
        header.setUserId(Integer.toUnsignedLong(attributes.uid()));
        header.setGroupId(Integer.toUnsignedLong(attributes.gid()));
        header.setLastModifiedTime(FileTime.from(attributes.mtime(), TimeUnit.SECONDS));
        current.tar.putArchiveEntry(header);
        return current;
    }

    /** Completes the shard that is being written, if there is one. */
    public void finish() throws IOException {
        if (current != null) {
            current.tar.close();
            Manifest.Shard shard = current.checksums
                    .finish(current.name, current.tar.getBytesWritten(), "", 0)
                    .withChunkChecksums(current.chunks.checksums());
            current = null;
            work.install(shard.parts());
            shards.add(shard);
            onComplete.accept(shard);
        }
    }
}
