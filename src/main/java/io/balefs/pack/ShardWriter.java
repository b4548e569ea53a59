package io.balefs.pack;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.pack.Reader.Content;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveOutputStream;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.jspecify.annotations.Nullable;

/** Writes members to GNU tar files, starting a new one between two WebDataset samples once the last is full. */
final class ShardWriter implements AutoCloseable {
    private final PackDirectory directory;
    private final long shardBytes;
    private final List<Manifest.Part> shards = new ArrayList<>();
    private @Nullable Shard current;
    private String sample = "";

    private record Shard(String name, Fd file, TarArchiveOutputStream tar) {}

    ShardWriter(PackDirectory directory, long shardBytes) {
        this.directory = directory;
        this.shardBytes = shardBytes;
    }

    /** WebDataset takes a name up to its first dot as the sample's key. */
    static int sampleKeyLength(byte[] name) {
        int length = 0;
        while (length < name.length && name[length] != '.') {
            length++;
        }
        return length;
    }

    /** The number of the shard last written to. */
    int shard() {
        return shards.size();
    }

    /** Writes a directory, a symlink or a regular file, and returns the offset of its data. */
    long write(Content content) throws IOException {
        SourcePath path = content.member().path();
        // Latin-1 maps each byte to one character and back, so any name passes through unchanged.
        String name = new String(path.bytes(), ISO_8859_1);
        byte[] last = path.name().bytes();
        String key = name.substring(0, name.length() - last.length + sampleKeyLength(last));
        if (current != null && current.tar.getBytesWritten() >= shardBytes && !key.equals(sample)) {
            finishShard(current);
        }
        sample = key;
        if (current == null) {
            current = startShard();
        }
        TarArchiveOutputStream tar = current.tar;
        tar.putArchiveEntry(header(name, content));
        long offset = tar.getBytesWritten();
        if (content.attributes().isRegular()) {
            tar.write(content.data().array());
        }
        tar.closeArchiveEntry();
        return offset;
    }

    private static TarArchiveEntry header(String name, Content content) {
        Attributes attributes = content.attributes();
        int mode = attributes.mode() & 07777;
        TarArchiveEntry entry;
        if (attributes.isDirectory()) {
            entry = new TarArchiveEntry(name + "/", TarConstants.LF_DIR);
            mode |= 0700; // its files may be in the next shard, and tar must still be able to write them
        } else if (attributes.isSymlink()) {
            entry = new TarArchiveEntry(name, TarConstants.LF_SYMLINK);
            entry.setLinkName(new String(content.data().array(), ISO_8859_1));
        } else {
            entry = new TarArchiveEntry(name, TarConstants.LF_NORMAL);
            entry.setSize(attributes.size());
        }
        entry.setMode(mode);
        entry.setUserId(Integer.toUnsignedLong(attributes.uid()));
        entry.setGroupId(Integer.toUnsignedLong(attributes.gid()));
        entry.setLastModifiedTime(FileTime.from(attributes.mtime(), TimeUnit.SECONDS));
        return entry;
    }

    private Shard startShard() throws IOException {
        String name = directory.name("shard", String.format(Locale.ROOT, "-%06d.tar", shards.size()));
        Fd file = directory.create(name);
        TarArchiveOutputStream tar = new TarArchiveOutputStream(
                new BufferedOutputStream(FdStreams.output(file), 1 << 20), ISO_8859_1.name());
        tar.setLongFileMode(TarArchiveOutputStream.LONGFILE_GNU);
        tar.setBigNumberMode(TarArchiveOutputStream.BIGNUMBER_STAR);
        return new Shard(name, file, tar);
    }

    private void finishShard(Shard shard) throws IOException {
        shard.tar.close();
        shard.file.sync();
        shards.add(new Manifest.Part(shard.name, shard.tar.getBytesWritten()));
        close();
    }

    List<Manifest.Part> finish() throws IOException {
        if (current != null) {
            finishShard(current);
        }
        return shards;
    }

    @Override
    public void close() {
        if (current != null) {
            current.file.close();
            current = null;
        }
    }
}
