package io.balefs.pack;

import static java.util.Objects.requireNonNull;

import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Failure;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.sys.Text;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;
import org.rocksdb.CompressionType;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.RocksDBException;
import org.rocksdb.RocksIterator;
import org.rocksdb.WriteOptions;

/**
 * The packer's three sorted queues, in a temporary RocksDB so that memory does not grow with the tree: directories by
 * depth, members in shard order, and entries in index order. Adding an item twice is harmless.
 */
final class Worktable implements AutoCloseable {
    private static final byte DIRECTORIES = 'D';
    private static final byte MEMBERS = 'M';
    private static final byte ENTRIES = 'E';

    private final String path;
    private final Options options;
    private final WriteOptions unlogged;
    private final RocksDB db;

    /** Something to put in a shard: a name in a numbered directory or, with its attributes, that directory itself. */
    record Member(int directory, SourcePath path, @Nullable Attributes ofDirectory) {}

    interface Visitor<T> {
        void visit(T item) throws IOException;
    }

    private interface PairVisitor {
        void visit(byte[] key, byte[] value) throws IOException;
    }

    /** Takes over an empty local directory, whose path RocksDB can use. */
    Worktable(String path) throws IOException {
        this.path = path;
        RocksDB.loadLibrary();
        options = new Options();
        options.setCreateIfMissing(true)
                .setWriteBufferSize(16 << 20)
                .setMaxOpenFiles(Host.descriptorShare())
                .setCompressionType(CompressionType.LZ4_COMPRESSION);
        unlogged = new WriteOptions();
        unlogged.setDisableWAL(true);
        try {
            db = RocksDB.open(options, path);
        } catch (RocksDBException e) {
            throw failure(e);
        }
    }

    void addDirectory(int depth, int parent, SourcePath directory) throws IOException {
        byte[] text = directory.bytes();
        put(
                ByteBuffer.allocate(5 + text.length)
                        .put(DIRECTORIES)
                        .putInt(depth)
                        .put(text),
                IndexLayout.buffer(4).putInt(parent));
    }

    /** Visits the directories at one depth, each as a member of its parent. */
    void forEachDirectory(int depth, Visitor<Member> visitor) throws IOException {
        scan(ByteBuffer.allocate(5).put(DIRECTORIES).putInt(depth).array(), (key, value) -> {
            SourcePath directory = SourcePath.of(Text.decode(Arrays.copyOfRange(key, 5, key.length)));
            visitor.visit(new Member(view(value).getInt(), directory, null));
        });
    }

    /** The key is: directory, NUL, WebDataset key, NUL, name. So a sample's members are adjacent. */
    void addMember(Member member) throws IOException {
        Attributes own = member.ofDirectory;
        byte[] directory = (own != null ? member.path : requireNonNull(member.path.parent())).bytes();
        byte[] name = own != null ? new byte[0] : member.path.name().bytes();
        int stem = ShardWriter.sampleKeyLength(name);
        ByteBuffer key = ByteBuffer.allocate(3 + directory.length + stem + name.length);
        key.put(MEMBERS)
                .put(directory)
                .put((byte) 0)
                .put(name, 0, stem)
                .put((byte) 0)
                .put(name);
        ByteBuffer value = IndexLayout.buffer(8 + (own != null ? Attributes.BYTES : 0));
        value.putInt(member.directory).putInt(name.length);
        if (own != null) {
            own.write(value);
        }
        put(key, value);
    }

    void forEachMember(Visitor<Member> visitor) throws IOException {
        Member[] directory = {new Member(0, SourcePath.ROOT, null)};
        scan(new byte[] {MEMBERS}, (key, value) -> {
            ByteBuffer in = view(value);
            int number = in.getInt();
            int nameLength = in.getInt();
            if (nameLength == 0) {
                SourcePath own = SourcePath.of(Text.decode(Arrays.copyOfRange(key, 1, key.length - 2)));
                directory[0] = new Member(number, own, Attributes.read(in, 8));
                visitor.visit(directory[0]);
            } else if (number == directory[0].directory) { // otherwise its directory could not be listed to the end
                Name name = new Name(Arrays.copyOfRange(key, key.length - nameLength, key.length));
                visitor.visit(new Member(number, directory[0].path.child(name), null));
            }
        });
    }

    void addEntry(PackEntry entry) throws IOException {
        byte[] name = entry.name().bytes();
        ByteBuffer value = IndexLayout.buffer(PackEntry.BYTES + entry.textBytes());
        entry.write(value, PackEntry.BYTES);
        put(
                ByteBuffer.allocate(13 + name.length)
                        .put(ENTRIES)
                        .putInt(entry.directory())
                        .putLong(entry.hash())
                        .put(name),
                value);
    }

    void forEachEntry(Visitor<PackEntry> visitor) throws IOException {
        scan(new byte[] {ENTRIES}, (key, value) -> visitor.visit(PackEntry.read(view(value), 0)));
    }

    /** An empty file that goes with the rest. */
    Fd scratchFile() throws IOException {
        return Fd.open(path + "/scratch", Fd.O_RDWR | Fd.O_CREAT | Fd.O_TRUNC);
    }

    private static ByteBuffer view(byte[] value) {
        return ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN);
    }

    private void put(ByteBuffer key, ByteBuffer value) throws IOException {
        try {
            db.put(unlogged, key.array(), value.array());
        } catch (RocksDBException e) {
            throw failure(e);
        }
    }

    private void scan(byte[] prefix, PairVisitor visitor) throws IOException {
        try (RocksIterator cursor = db.newIterator()) {
            for (cursor.seek(prefix); cursor.isValid(); cursor.next()) {
                byte[] key = cursor.key();
                if (key.length < prefix.length || !Arrays.equals(key, 0, prefix.length, prefix, 0, prefix.length)) {
                    break;
                }
                visitor.visit(key, cursor.value());
            }
            cursor.status();
        } catch (RocksDBException e) {
            throw failure(e);
        }
    }

    private static Failure failure(RocksDBException cause) {
        return new Failure("cannot use the temporary directory (set TMPDIR to a local disk with room)", cause);
    }

    @Override
    public void close() {
        db.close();
        unlogged.close();
        options.close();
    }
}
