package io.balefs.pack.build;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.pack.Manifest;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.attribute.FileTime;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveOutputStream;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.jspecify.annotations.Nullable;

/** Writes members to GNU tar files, starting a new one between two WebDataset samples once the last is full. */
public final class ShardWriter {
    private final WorkDirectory workDirectory;
    private final ShardTable shards;
    private final long shardBytes;
    private final ScratchDb.Visitor<Manifest.Shard> finished;
    private @Nullable Open current;
    private String sample = "";
    private int started;

    /** Where a file's bytes are. */
    public record Placed(int shard, long offset, int crc) {
        public static final Placed NOWHERE = new Placed(0, 0, 0);
    }

    private record Open(String name, TarArchiveOutputStream tar, ChecksumWriter checksums) {}

    /** {@code finished} hears of each shard once it is safe on disk. */
    public ShardWriter(
            WorkDirectory workDirectory,
            ShardTable shards,
            long shardBytes,
            ScratchDb.Visitor<Manifest.Shard> finished) {
        this.workDirectory = workDirectory;
        this.shards = shards;
        this.shardBytes = shardBytes;
        this.finished = finished;
    }

    /** WebDataset takes a name up to its first dot as the sample's key. */
    static int sampleKeyLength(byte[] name) {
        int length = 0;
        while (length < name.length && name[length] != '.') {
            length++;
        }
        return length;
    }

    /** Latin-1 maps each byte to one character and back, so any name passes through unchanged. */
    private static String latin(byte[] bytes) {
        return new String(bytes, ISO_8859_1);
    }

    static String sampleKey(SourcePath path) {
        String name = latin(path.bytes());
        byte[] last = path.name().bytes();
        return name.substring(0, name.length() - last.length + sampleKeyLength(last));
    }

    public Placed writeFile(SourcePath path, Attributes attributes, InputStream data) throws IOException {
        TarArchiveEntry header = new TarArchiveEntry(latin(path.bytes()), TarConstants.LF_NORMAL);
        header.setSize(attributes.size());
        Open shard = begin(path, header, attributes);
        long offset = shard.tar.getBytesWritten();
        int crc = shard.checksums.copy(data, attributes.size(), shard.tar);
        shard.tar.closeArchiveEntry();
        return new Placed(shards.numberOf(shard.name), offset, crc);
    }

    /** Writes a directory, a symlink, or with the attributes of a regular file, a hard link to the target. */
    public void writeName(SourcePath path, Attributes attributes, byte[] target) throws IOException {
        TarArchiveEntry header = attributes.isDirectory()
                ? new TarArchiveEntry(latin(path.bytes()) + "/", TarConstants.LF_DIR)
                : new TarArchiveEntry(
                        latin(path.bytes()), attributes.isSymlink() ? TarConstants.LF_SYMLINK : TarConstants.LF_LINK);
        header.setLinkName(latin(target));
        begin(path, header, attributes).tar.closeArchiveEntry();
    }

    private Open begin(SourcePath path, TarArchiveEntry header, Attributes attributes) throws IOException {
        String key = sampleKey(path);
        if (current != null && current.tar.getBytesWritten() >= shardBytes && !key.equals(sample)) {
            finish();
        }
        sample = key;
        if (current == null) {
            String name = workDirectory.name("shard", String.format(Locale.ROOT, "-%06d.tar", started++));
            current = new Open(
                    name,
                    new TarArchiveOutputStream(workDirectory.create(name), ISO_8859_1.name()),
                    new ChecksumWriter(() -> workDirectory.create(name + ".sums")));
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
            Manifest.Shard shard = current.checksums.finish(current.name, current.tar.getBytesWritten(), "", 0);
            current = null;
            workDirectory.install(shard.parts());
            shards.add(shard);
            finished.visit(shard);
        }
    }
}
