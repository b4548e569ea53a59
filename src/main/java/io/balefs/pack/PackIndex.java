package io.balefs.pack;

import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.SingleFlight;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Reads a pack's index a block at a time, through bounded caches. {@link IndexLayout} describes the file. An entry's
 * <em>ordinal</em> is its position in the whole index.
 *
 * <p>The file may be damaged or hostile, so every section is checked against its checksum and every entry is validated
 * before use. Any number of threads may read at once.
 */
public final class PackIndex {
    /** A pack that has been replaced keeps one part in this many of its caches. */
    private static final int SHRINK_FACTOR = 16;
    /** Each thread's buffer for a section that is being read. */
    private static final ThreadLocal<NativeBuffer> SECTION =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(IndexLayout.MAX_BLOCK_BYTES + NativeBuffer.PAGE_BYTES));

    private final Manifest manifest;
    private final PackFiles files;
    private final int entries;
    private final int blockCount;
    private final long pagesOffset;
    private final SingleFlight<Long, ByteBuffer> reading = new SingleFlight<>();
    private final SectionCache pages;
    private final SectionCache blocks;

    /** An entry and its ordinal. */
    public record Found(int ordinal, PackEntry entry) {}

    /** Reads and checks the header of the index that a manifest names. */
    @MayRestart
    public static PackIndex open(Manifest manifest, PackFiles files) throws IOException {
        return new PackIndex(manifest, files, readSection(manifest, files, 0, IndexLayout.HEADER_BYTES));
    }

    @MayRestart
    public static PackIndex open(PackReader reader) throws IOException {
        return open(reader.manifest(), reader);
    }

    private PackIndex(Manifest manifest, PackFiles files, ByteBuffer header) throws PackFormatException {
        this.manifest = manifest;
        this.files = files;
        if (header.getLong(0) != IndexLayout.MAGIC || header.getInt(8) != IndexLayout.FORMAT) {
            throw new PackFormatException("its index has a format that this balefs does not read");
        }
        entries = header.getInt(12);
        pagesOffset = header.getLong(16);
        if (entries <= 0
                || entries > Math.min(IndexLayout.MAX_ENTRIES, manifest.index().sizeBytes() / PackEntry.BYTES)) {
            throw new PackFormatException("its index has an invalid header");
        }
        blockCount = (entries + IndexLayout.BLOCK_ENTRIES - 1) / IndexLayout.BLOCK_ENTRIES;
        pages = new SectionCache(
                blockCount / IndexLayout.PAGE_FENCES + 1, IndexLayout.PAGE_BYTES, Tuning.CURRENT.packIndexPageBytes());
        blocks = new SectionCache(
                blockCount, manifest.index().sizeBytes() / blockCount, Tuning.CURRENT.packIndexBytes());
    }

    /** Receives an entry with its path. The path of a directory's own entry is the path of that directory. */
    public interface Visitor {
        void visit(SourcePath path, PackEntry entry) throws IOException;
    }

    /** Is told of damage that a scan has met. It may throw to end the scan. */
    public interface DamageListener {
        void onDamage(PackFormatException damage) throws IOException;
    }

    /** Keeps the caches within a mount's share of the heap. */
    public void limitCaches(MemoryBudget.Share memory) {
        limitCaches(memory, 1);
    }

    /** Makes the caches much smaller, for a pack that a newer one has replaced. */
    public void shrinkCaches(MemoryBudget.Share memory) {
        limitCaches(memory, SHRINK_FACTOR);
    }

    /** Keeps the caches within one part in {@code divisor} of that share, for a pack that is one of several. */
    public void limitCaches(MemoryBudget.Share memory, int divisor) {
        memory.limit(pages, Tuning.CURRENT.packIndexPageBytes() / divisor);
        memory.limit(blocks, Tuning.CURRENT.packIndexBytes() / divisor);
    }

    public int entries() {
        return entries;
    }

    @MayRestart
    public PackEntry entry(int ordinal) throws IOException {
        if (ordinal < 0 || ordinal >= entries) {
            throw new PackFormatException("the index ends before an entry that it should have");
        }
        return PackEntry.read(
                block(ordinal / IndexLayout.BLOCK_ENTRIES), ordinal % IndexLayout.BLOCK_ENTRIES * PackEntry.BYTES);
    }

    /** A directory's own entry. */
    @MayRestart
    public PackEntry self(int directory) throws IOException {
        PackEntry self = entry(seek(directory, 0));
        if (self.directory() != directory || self.kind() != PackEntry.Kind.SELF) {
            throw new PackFormatException("the index lacks a directory that it refers to");
        }
        return self;
    }

    /** The root's attributes, or default attributes if the root changed while it was being packed. */
    @MayRestart
    public Attributes rootAttributes() throws IOException {
        Attributes root = self(PackEntry.ROOT_DIRECTORY).attributes();
        return root.isDirectory()
                ? root
                : Attributes.builder()
                        .mode(Attributes.DIRECTORY | 0755)
                        .owner(Host.uid(), Host.gid())
                        .links(2)
                        .inode(1)
                        .blockSize(NativeBuffer.PAGE_BYTES)
                        .build();
    }

    /** The entry that a path other than the root leads to, or null. */
    @MayRestart
    public @Nullable PackEntry find(SourcePath path) throws IOException {
        PackEntry entry = null;
        for (Name name : path.names()) {
            Found found = entry != null && entry.kind() != PackEntry.Kind.SUBDIRECTORY
                    ? null
                    : find(entry == null ? PackEntry.ROOT_DIRECTORY : entry.subdirectory(), name);
            if (found == null) {
                return null;
            }
            entry = found.entry;
        }
        return entry;
    }

    /** Visits every entry in order, and stops at damage. */
    public void scan(Visitor visitor) throws IOException {
        scan(visitor, damage -> {
            throw damage;
        });
    }

    /** Visits every entry that can be read. Consecutive entries that cannot be read are reported once. */
    public void scan(Visitor visitor, DamageListener listener) throws IOException {
        int directory = -1;
        SourcePath path = SourcePath.ROOT;
        boolean inDamage = false;
        for (int ordinal = 0; ordinal < entries; ordinal++) {
            PackEntry entry;
            try {
                entry = entry(ordinal);
                if (entry.directory() != directory) {
                    PackEntry self = self(entry.directory());
                    path = entry.directory() == PackEntry.ROOT_DIRECTORY
                            ? SourcePath.ROOT
                            : pathOf(self.parent(), self.name());
                    directory = entry.directory();
                }
                inDamage = false;
            } catch (PackFormatException e) {
                if (!inDamage) {
                    listener.onDamage(e);
                }
                inDamage = true;
                continue;
            }
            visitor.visit(entry.kind() == PackEntry.Kind.SELF ? path : path.child(entry.name()), entry);
        }
    }

    @MayRestart
    public SourcePath pathOf(PackEntry entry) throws IOException {
        return pathOf(entry.directory(), entry.name());
    }

    private SourcePath pathOf(int parent, Name last) throws IOException {
        Deque<Name> names = new ArrayDeque<>(List.of(last));
        for (int directory = parent; directory != PackEntry.ROOT_DIRECTORY; ) {
            PackEntry self = self(directory);
            names.addFirst(self.name());
            directory = self.parent();
        }
        SourcePath path = SourcePath.ROOT;
        for (Name name : names) {
            path = path.child(name);
        }
        return path;
    }

    @MayRestart
    public @Nullable Found find(int directory, Name name) throws IOException {
        for (int ordinal = seek(directory, name.hash()); ordinal < entries; ordinal++) {
            PackEntry entry = entry(ordinal);
            if (entry.directory() != directory || entry.hash() != name.hash()) {
                break;
            }
            if (entry.name().equals(name)) {
                return new Found(ordinal, entry);
            }
        }
        return null;
    }

    /** Up to {@code maxEntries} of a directory's entries whose hashes are above the readdir cookie. */
    @MayRestart
    public List<Found> after(int directory, long cookie, int maxEntries) throws IOException {
        List<Found> found = new ArrayList<>();
        long minHash = cookie + 1;
        for (int ordinal = seek(directory, minHash); ordinal < entries && found.size() < maxEntries; ordinal++) {
            PackEntry entry = entry(ordinal);
            if (entry.directory() != directory) {
                break;
            }
            if (entry.hash() < minHash) {
                throw new PackFormatException("the index is out of order");
            }
            minHash = entry.hash();
            found.add(new Found(ordinal, entry));
        }
        return found;
    }

    /** The ordinal of a directory's first name. Its other names follow. */
    @MayRestart
    public int firstNameOf(int directory) throws IOException {
        return seek(directory, Name.MIN_HASH);
    }

    /** How many names a directory has. */
    @MayRestart
    public int countNames(int directory) throws IOException {
        return Math.max(0, seek(directory, Long.MAX_VALUE) - firstNameOf(directory));
    }

    /** The ordinal of the first entry at or after a key, found by bisecting the fences and then one block. */
    private int seek(int directory, long hash) throws IOException {
        int low = 0;
        int high = blockCount - 1;
        int pageNumber = 0;
        ByteBuffer page = null;
        while (low < high) {
            int middle = (low + high + 1) >>> 1;
            if (page == null || pageNumber != middle / IndexLayout.PAGE_FENCES) {
                pageNumber = middle / IndexLayout.PAGE_FENCES;
                page = page(pageNumber);
            }
            if (isBefore(page, middle % IndexLayout.PAGE_FENCES * IndexLayout.FENCE_BYTES, directory, hash)) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        ByteBuffer block = block(low);
        int first = 0;
        for (int end = entriesIn(low); first < end; ) {
            int middle = (first + end) >>> 1;
            if (isBefore(block, middle * PackEntry.BYTES, directory, hash)) {
                first = middle + 1;
            } else {
                end = middle;
            }
        }
        return low * IndexLayout.BLOCK_ENTRIES + first;
    }

    /** Compares the key of a fence or of an entry, which both begin with a hash and a directory number. */
    private static boolean isBefore(ByteBuffer keys, int at, int directory, long hash) {
        int other = keys.getInt(at + 8);
        return other < directory || (other == directory && keys.getLong(at) < hash);
    }

    private int entriesIn(int block) {
        return Math.min(IndexLayout.BLOCK_ENTRIES, entries - block * IndexLayout.BLOCK_ENTRIES);
    }

    private ByteBuffer page(int number) throws IOException {
        ByteBuffer page = pages.get(number);
        if (page == null) {
            int fences = Math.min(IndexLayout.PAGE_FENCES, blockCount - number * IndexLayout.PAGE_FENCES);
            page = load(
                    pagesOffset + (long) number * IndexLayout.PAGE_BYTES,
                    fences * IndexLayout.FENCE_BYTES + IndexLayout.CRC_BYTES);
            pages.put(number, page);
        }
        return page;
    }

    private ByteBuffer block(int number) throws IOException {
        ByteBuffer block = blocks.get(number);
        if (block == null) {
            ByteBuffer page = page(number / IndexLayout.PAGE_FENCES);
            int at = number % IndexLayout.PAGE_FENCES * IndexLayout.FENCE_BYTES;
            int length = page.getInt(at + 12);
            if (length < entriesIn(number) * PackEntry.BYTES + IndexLayout.CRC_BYTES
                    || length > IndexLayout.MAX_BLOCK_BYTES) {
                throw new PackFormatException("the index has a block of an impossible length");
            }
            block = load(page.getLong(at + 16), length);
            blocks.put(number, block);
        }
        return block;
    }

    /** Reads the header, a page or a block, and checks its checksum. */
    private static ByteBuffer readSection(Manifest manifest, PackFiles files, long offset, int length)
            throws IOException {
        NativeBuffer memory = SECTION.get();
        ByteBuffer section = IndexLayout.buffer(length);
        files.read(PartId.INDEX, offset, memory, 0, length, () -> {
            memory.bytes().get(0, section.array());
            return section.getInt(length - IndexLayout.CRC_BYTES)
                    == IndexLayout.checksum(manifest.generation(), offset, section.array());
        });
        return section;
    }

    /** Reads a section once for all the threads that miss it at the same time. */
    private ByteBuffer load(long offset, int length) throws IOException {
        ByteBuffer section = reading.shareIfMayBlock(offset, () -> readSection(manifest, files, offset, length));
        if (section.capacity() != length) {
            throw new PackFormatException("the index has overlapping blocks");
        }
        return section;
    }
}
