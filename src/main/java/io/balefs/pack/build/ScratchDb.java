package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.IndexLayout;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.rocksdb.CompressionType;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.RocksDBException;
import org.rocksdb.RocksIterator;
import org.rocksdb.WriteOptions;

/**
 * The packer's sorted queues and tables, in a temporary RocksDB so that memory does not grow with the tree: directories by
 * depth, members in shard order, entries in index order, what earlier runs packed, the tree of an import, and the
 * hard links of an unpacked tree. Adding an item twice is harmless.
 */
public final class ScratchDb implements AutoCloseable {
    private static final byte DIRECTORIES = 'D';
    private static final byte MEMBERS = 'M';
    private static final byte ENTRIES = 'E';
    private static final byte KNOWN = 'K';
    private static final byte NODES = 'N';
    private static final byte COUNTS = 'C';
    private static final byte FIRST_NAMES = 'F';

    private final String path;
    private final Options options;
    private final WriteOptions unlogged;
    private final RocksDB db;

    /**
     * Something to put in a shard: a name in a numbered directory or, with its attributes, that directory itself.
     *
     * @param directoryVersion the digest of that directory's version when it was listed
     */
    record Member(int directory, SourcePath path, @Nullable Attributes ofDirectory, long directoryVersion) {}

    public interface Visitor<T> {
        void visit(T item) throws IOException;
    }

    private interface PairVisitor {
        void visit(byte[] key, byte[] value) throws IOException;
    }

    /** Takes over an empty local directory, whose path RocksDB can use. */
    public ScratchDb(String path) throws IOException {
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
        put(
                pathKey(DIRECTORIES, depth, directory.bytes()),
                IndexLayout.buffer(4).putInt(parent));
    }

    /** Visits the directories at one depth, each as a member of its parent. */
    void forEachDirectory(int depth, Visitor<Member> visitor) throws IOException {
        scan(
                pathKey(DIRECTORIES, depth, new byte[0]).array(),
                (key, value) -> visitor.visit(new Member(view(value).getInt(), pathIn(key), null, 0)));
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
        Member[] directory = {new Member(0, SourcePath.ROOT, null, 0)};
        scan(new byte[] {MEMBERS}, (key, value) -> {
            ByteBuffer in = view(value);
            int number = in.getInt();
            int nameLength = in.getInt();
            if (nameLength == 0) {
                SourcePath own = SourcePath.of(ByteStrings.decode(Arrays.copyOfRange(key, 1, key.length - 2)));
                directory[0] = new Member(
                        number,
                        own,
                        Attributes.read(in, 8),
                        Attributes.read(in, 8).versionDigest());
                visitor.visit(directory[0]);
            } else if (number == directory[0].directory) { // otherwise its directory could not be listed to the end
                Name name = new Name(Arrays.copyOfRange(key, key.length - nameLength, key.length));
                visitor.visit(new Member(number, directory[0].path.child(name), null, directory[0].directoryVersion));
            }
        });
    }

    public void addEntry(PackEntry entry) throws IOException {
        put(entryKey(entry.directory(), entry.hash(), entry.name()), ByteBuffer.wrap(entry.encode()));
    }

    @Nullable
    PackEntry entry(int directory, Name name) throws IOException {
        byte[] value = get(entryKey(directory, name.hash(), name));
        return value == null ? null : PackEntry.decode(value);
    }

    private static ByteBuffer entryKey(int directory, long hash, Name name) {
        return ByteBuffer.allocate(13 + name.bytes().length)
                .put(ENTRIES)
                .putInt(directory)
                .putLong(hash)
                .put(name.bytes());
    }

    void forEachEntry(Visitor<PackEntry> visitor) throws IOException {
        scan(new byte[] {ENTRIES}, (key, value) -> visitor.visit(PackEntry.decode(value)));
    }

    public void putKnown(SourcePath path, PreviousPack.Known known) throws IOException {
        byte[] entry = known.entry().encode();
        put(
                pathKey(KNOWN, 0, path.bytes()),
                IndexLayout.buffer(entry.length + Long.BYTES).put(entry).putLong(known.voucher()));
    }

    public PreviousPack.@Nullable Known known(SourcePath path) throws IOException {
        byte[] value = get(pathKey(KNOWN, 0, path.bytes()));
        return value == null
                ? null
                : new PreviousPack.Known(PackEntry.decode(value), view(value).getLong(value.length - Long.BYTES));
    }

    public void putNode(SourcePath path, PackEntry node) throws IOException {
        put(pathKey(NODES, path.names().size(), path.bytes()), ByteBuffer.wrap(node.encode()));
    }

    public @Nullable PackEntry node(SourcePath path) throws IOException {
        byte[] value = get(pathKey(NODES, path.names().size(), path.bytes()));
        return value == null ? null : PackEntry.decode(value);
    }

    public boolean hasNodesIn(SourcePath directory) throws IOException {
        AtomicBoolean any = new AtomicBoolean();
        scan(
                pathKey(NODES, directory.names().size() + 1, ByteStrings.encode(directory + "/"))
                        .array(),
                (key, value) -> any.set(true));
        return any.get();
    }

    /** Visits the nodes of an import, the shallowest first. */
    public void forEachNode(PackIndex.Visitor visitor) throws IOException {
        scan(new byte[] {NODES}, (key, value) -> visitor.visit(pathIn(key), PackEntry.decode(value)));
    }

    /** Changes how many links an inode has beyond those it started with, and returns that. */
    public int count(long inode, int change) throws IOException {
        ByteBuffer key = ByteBuffer.allocate(9).put(COUNTS).putLong(inode);
        byte[] value = get(key);
        int count = (value == null ? 0 : view(value).getInt()) + change;
        if (change != 0) {
            put(key, IndexLayout.buffer(4).putInt(count));
        }
        return count;
    }

    public void putFirstName(Attributes file, SourcePath path) throws IOException {
        put(identityKey(file), ByteBuffer.wrap(path.bytes()));
    }

    public @Nullable SourcePath firstName(Attributes file) throws IOException {
        byte[] value = get(identityKey(file));
        return value == null ? null : SourcePath.of(ByteStrings.decode(value));
    }

    /** The size and mtime tell apart two files that had the same inode number while the tree was being packed. */
    private static ByteBuffer identityKey(Attributes file) {
        return ByteBuffer.allocate(1 + Integer.BYTES + 3 * Long.BYTES)
                .put(FIRST_NAMES)
                .putInt(file.device())
                .putLong(file.inode())
                .putLong(file.size())
                .putLong(file.mtimeNanos());
    }

    private static ByteBuffer pathKey(byte table, int depth, byte[] path) {
        return ByteBuffer.allocate(5 + path.length).put(table).putInt(depth).put(path);
    }

    private static SourcePath pathIn(byte[] key) {
        return SourcePath.of(ByteStrings.decode(Arrays.copyOfRange(key, 5, key.length)));
    }

    private byte @Nullable [] get(ByteBuffer key) throws IOException {
        try {
            return db.get(key.array());
        } catch (RocksDBException e) {
            throw failure(e);
        }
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

    private static UserError failure(RocksDBException cause) {
        return new UserError("cannot use the temporary directory (set TMPDIR to a local disk with room)", cause);
    }

    @Override
    public void close() {
        db.close();
        unlogged.close();
        options.close();
    }
}
