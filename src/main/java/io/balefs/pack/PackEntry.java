package io.balefs.pack;

import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One entry of a pack's index: a name in a numbered directory, and what the pack knows about that name. Entries are
 * immutable. The index is sorted by directory number, then by {@link #hash}.
 *
 * <p>The format stores different things in the same two fields. Each meaning has an accessor of its own, which throws
 * {@link IllegalStateException} for an entry of another kind.
 *
 * <pre>
 *  0 u64 hash
 *  8 u32 number of the directory
 * 12 u16 kind
 * 14 u16 length of the name
 * 16 u32 where the name starts in the block
 * 20 u32 PACKED: shard.  SUBDIRECTORY: its own directory number.  SELF: the parent's number.  Otherwise 0.
 * 24 u64 PACKED: offset in the shard
 * 32 u32 PACKED: CRC-32C of a small file, or position of a large file's first checksum in the sums file
 * 36 u16 length of a symlink's target, which follows the name
 * 38 u16 flags: 1 = known to have no ACL; 2 = a u32 CRC-32C for each piece of a small file follows the name
 * 40     attributes
 * </pre>
 */
public final class PackEntry {
    /** A larger file is read and checked in pieces, and by default stays on the source. */
    public static final int MAX_SMALL_BYTES = 4 << 20;

    /** The unit in which part of a file is checked. */
    public static final int PIECE_BYTES = 128 << 10;

    /** The size of an entry without its name and target. */
    public static final int BYTES = 128;

    public static final int MAX_TARGET_BYTES = 4096;

    /** The number of the root directory. Every other directory has a higher number than its parent. */
    public static final int ROOT_DIRECTORY = 0;

    /** The {@link #target} of an entry that is not a symlink. It has no bytes, which no symlink's target can have. */
    public static final Name NO_TARGET = Name.EMPTY;

    private static final int NO_ACL_FLAG = 1;
    private static final int PIECES_FLAG = 2;

    private final int directory;
    private final Kind kind;
    private final Name name;
    private final Attributes attributes;
    private final Name target;
    private final int storedNumber;
    private final long offset;
    private final int storedChecksum;
    private final IntBuffer pieceChecksums;
    private final boolean hasNoAcl;

    /** What an entry says about its name. The order of the constants is part of the format. */
    public enum Kind {
        /**
         * A directory's own entry, which sorts first in it. It has the directory's name and the version that was
         * listed.
         */
        SELF,
        /** A name whose attributes must be asked of the source. */
        NAME_ONLY,
        /**
         * Attributes alone: a symlink, a special file, a file without its bytes, or a directory without its entries.
         */
        UNPACKED,
        /** A regular file whose bytes are in a shard. */
        PACKED,
        /** A directory as its parent lists it. The directory's entries are in the index too. */
        SUBDIRECTORY;

        private static final List<Kind> BY_CODE = List.of(values());
    }

    private PackEntry(
            int directory,
            Kind kind,
            Name name,
            Attributes attributes,
            Name target,
            int storedNumber,
            long offset,
            int storedChecksum,
            IntBuffer pieceChecksums,
            boolean hasNoAcl) {
        this.directory = directory;
        this.kind = kind;
        this.name = name;
        this.attributes = attributes;
        this.target = target;
        this.storedNumber = storedNumber;
        this.offset = offset;
        this.storedChecksum = storedChecksum;
        this.pieceChecksums = pieceChecksums;
        this.hasNoAcl = hasNoAcl;
    }

    public static PackEntry self(int directory, Name name, Attributes listedVersion, int parent) {
        return withoutData(directory, Kind.SELF, name, listedVersion, parent);
    }

    public static PackEntry subdirectory(int parent, Name name, Attributes attributes, int number) {
        return withoutData(parent, Kind.SUBDIRECTORY, name, attributes, number);
    }

    public static PackEntry nameOnly(int directory, Name name) {
        return withoutData(directory, Kind.NAME_ONLY, name, Attributes.NONE, 0);
    }

    public static PackEntry unpacked(int directory, Name name, Attributes attributes) {
        return withoutData(directory, Kind.UNPACKED, name, attributes, 0);
    }

    public static PackEntry symlink(int directory, Name name, Attributes attributes, Name target) {
        return new PackEntry(
                directory, Kind.UNPACKED, name, attributes, target, 0, 0, 0, Checksums.Whole.NO_PIECES, false);
    }

    public static PackEntry packed(int directory, Name name, Attributes attributes, DataLocation location) {
        return withoutData(directory, Kind.PACKED, name, attributes, 0).withLocation(location);
    }

    private static PackEntry withoutData(int directory, Kind kind, Name name, Attributes attributes, int number) {
        return new PackEntry(
                directory, kind, name, attributes, NO_TARGET, number, 0, 0, Checksums.Whole.NO_PIECES, false);
    }

    /** This packed file with its bytes at another location. */
    public PackEntry withLocation(DataLocation location) {
        require(Kind.PACKED);
        int checksum = location.checksums() instanceof Checksums.Whole whole
                ? whole.crc()
                : (int) ((Checksums.Pieces) location.checksums()).first();
        IntBuffer pieces =
                location.checksums() instanceof Checksums.Whole whole ? whole.pieces() : Checksums.Whole.NO_PIECES;
        return new PackEntry(
                directory,
                kind,
                name,
                attributes,
                target,
                location.shard(),
                location.offset(),
                checksum,
                pieces,
                hasNoAcl);
    }

    /** This packed file after its shard has been given another number. */
    public PackEntry withShard(int shard) {
        require(Kind.PACKED);
        return new PackEntry(
                directory, kind, name, attributes, target, shard, offset, storedChecksum, pieceChecksums, hasNoAcl);
    }

    /** The same bytes or target under another name, and with other attributes. */
    public PackEntry withName(int newDirectory, Name newName, Attributes newAttributes) {
        return new PackEntry(
                newDirectory,
                kind,
                newName,
                newAttributes,
                target,
                storedNumber,
                offset,
                storedChecksum,
                pieceChecksums,
                hasNoAcl);
    }

    public PackEntry withNoAcl(boolean known) {
        return new PackEntry(
                directory, kind, name, attributes, target, storedNumber, offset, storedChecksum, pieceChecksums, known);
    }

    /**
     * The number of the directory that holds this entry. A {@code SELF} entry is held by the directory it describes.
     */
    public int directory() {
        return directory;
    }

    public Kind kind() {
        return kind;
    }

    public boolean isPacked() {
        return kind == Kind.PACKED;
    }

    public Name name() {
        return name;
    }

    public Attributes attributes() {
        return attributes;
    }

    /** What a symlink points to, or {@link #NO_TARGET}. */
    public Name target() {
        return target;
    }

    /** Whether the packer saw that the file has no ACL. False also when the packer did not look. */
    public boolean hasNoAcl() {
        return hasNoAcl;
    }

    /** The number under which the index holds the entries of this {@code SUBDIRECTORY}. */
    public int subdirectory() {
        require(Kind.SUBDIRECTORY);
        return storedNumber;
    }

    /** The number of the parent of the directory that this {@code SELF} entry describes. */
    public int parent() {
        require(Kind.SELF);
        return storedNumber;
    }

    /** The number of the shard that holds this packed file. */
    public int shard() {
        require(Kind.PACKED);
        return storedNumber;
    }

    /** Where this packed file starts in its shard. */
    public long offset() {
        return offset;
    }

    /** Whether the file is small enough to be read whole and to have a single checksum. */
    public boolean isSmall() {
        return attributes.size() <= MAX_SMALL_BYTES;
    }

    /** The CRC-32C of this small packed file. */
    public int checksum() {
        if (!isPacked() || !isSmall()) {
            throw new IllegalStateException("only a small packed file has a single checksum");
        }
        return storedChecksum;
    }

    /** The position of this large packed file's first checksum in its shard's sums file, counted in checksums. */
    long firstPieceChecksum() {
        if (!isPacked() || isSmall()) {
            throw new IllegalStateException("only a large packed file has a checksum for each piece");
        }
        return Integer.toUnsignedLong(storedChecksum);
    }

    /** Whether a part of this packed file can be checked without reading all of the file. */
    public boolean isCheckedInPieces() {
        return !isSmall() || pieceChecksums.hasRemaining();
    }

    /** The CRC-32C of one piece of a small file that {@link #isCheckedInPieces}. */
    int pieceChecksum(int piece) {
        return pieceChecksums.get(piece);
    }

    /** How many pieces a file of this size has. */
    public static int piecesOf(long sizeBytes) {
        return (int) ((sizeBytes + PIECE_BYTES - 1) / PIECE_BYTES);
    }

    public Checksums checksums() {
        return isSmall() ? new Checksums.Whole(checksum(), pieceChecksums) : new Checksums.Pieces(firstPieceChecksum());
    }

    private void require(Kind expected) {
        if (kind != expected) {
            throw new IllegalStateException("the entry is " + kind + ", not " + expected);
        }
    }

    /** Whether the pack lacks the entry's attributes, a file's bytes or a directory's entries. */
    public boolean needsSource() {
        return kind == Kind.NAME_ONLY
                || (kind == Kind.UNPACKED && (attributes.isRegular() || attributes.isDirectory()));
    }

    @Override
    public boolean equals(@Nullable Object other) {
        return other instanceof PackEntry entry
                && directory == entry.directory
                && kind == entry.kind
                && name.equals(entry.name)
                && attributes.equals(entry.attributes)
                && target.equals(entry.target)
                && storedNumber == entry.storedNumber
                && offset == entry.offset
                && storedChecksum == entry.storedChecksum
                && pieceChecksums.equals(entry.pieceChecksums)
                && hasNoAcl == entry.hasNoAcl;
    }

    @Override
    public int hashCode() {
        return 31 * directory + name.hashCode();
    }

    @Override
    public String toString() {
        return kind + " " + name + " in directory " + directory;
    }

    /**
     * A digest that is equal for entries that say the same, even in packs that number their shards differently.
     *
     * @param shard the name of a packed file's shard; empty for any other entry
     */
    public long digest(String shard) {
        return Name.of(directory + "/" + kind + "/" + name.hash() + "/" + attributes.versionDigest() + "/" + shard + "/"
                        + offset)
                .hash();
    }

    /** The entry on its own, outside any block, with its name and target after it. */
    public byte[] encode() {
        ByteBuffer out = ByteBuffer.allocate(BYTES + textBytes()).order(ByteOrder.LITTLE_ENDIAN);
        write(out, BYTES);
        return out.array();
    }

    public static PackEntry decode(byte[] encoded) throws PackFormatException {
        return read(ByteBuffer.wrap(encoded).order(ByteOrder.LITTLE_ENDIAN), 0);
    }

    /** The second part of the sort key. */
    public long hash() {
        return kind == Kind.SELF ? 0 : name.hash();
    }

    /** The length of what is stored outside the fixed fields: the name, and the target or the checksums of the pieces. */
    public int textBytes() {
        return name.bytes().length + target.bytes().length + pieceChecksums.remaining() * Integer.BYTES;
    }

    /** Writes the fixed fields at the buffer's position, and the name and what follows the name at {@code textAt}. */
    public void write(ByteBuffer out, int textAt) {
        out.putLong(hash()).putInt(directory);
        out.putShort((short) Kind.BY_CODE.indexOf(kind))
                .putShort((short) name.bytes().length)
                .putInt(textAt);
        out.putInt(storedNumber)
                .putLong(offset)
                .putInt(storedChecksum)
                .putShort((short) target.bytes().length)
                .putShort((short) ((hasNoAcl ? NO_ACL_FLAG : 0) | (pieceChecksums.hasRemaining() ? PIECES_FLAG : 0)));
        attributes.write(out);
        out.put(textAt, name.bytes()).put(textAt + name.bytes().length, target.bytes());
        for (int piece = 0; piece < pieceChecksums.remaining(); piece++) {
            out.putInt(textAt + name.bytes().length + piece * Integer.BYTES, pieceChecksums.get(piece));
        }
    }

    /** Reads an entry, refusing any that could mislead the kernel or lead out of the tree. */
    static PackEntry read(ByteBuffer in, int at) throws PackFormatException {
        int code = Short.toUnsignedInt(in.getShort(at + 12));
        int nameBytes = Short.toUnsignedInt(in.getShort(at + 14));
        int textAt = in.getInt(at + 16);
        int targetBytes = Short.toUnsignedInt(in.getShort(at + 36));
        if (code >= Kind.BY_CODE.size() || textAt < 0 || textAt > in.limit() - nameBytes - targetBytes) {
            throw new PackFormatException("the index has an entry that reaches outside its block");
        }
        Attributes attributes = Attributes.read(in, at + 40);
        int flags = in.getShort(at + 38);
        IntBuffer pieces = Checksums.Whole.NO_PIECES;
        if ((flags & PIECES_FLAG) != 0) {
            long size = attributes.size();
            if (Kind.BY_CODE.get(code) != Kind.PACKED
                    || targetBytes != 0
                    || size <= 0
                    || size > MAX_SMALL_BYTES
                    || textAt > in.limit() - nameBytes - piecesOf(size) * Integer.BYTES) {
                throw new PackFormatException("the index has an entry with checksums that do not fit it");
            }
            pieces = in.slice(textAt + nameBytes, piecesOf(size) * Integer.BYTES)
                    .order(ByteOrder.LITTLE_ENDIAN)
                    .asIntBuffer();
        }
        PackEntry entry = new PackEntry(
                in.getInt(at + 8),
                Kind.BY_CODE.get(code),
                text(in, textAt, nameBytes),
                attributes,
                text(in, textAt + nameBytes, targetBytes),
                in.getInt(at + 20),
                in.getLong(at + 24),
                in.getInt(at + 32),
                pieces,
                (flags & NO_ACL_FLAG) != 0);
        if (entry.hash() != in.getLong(at) || !entry.isValid()) {
            throw new PackFormatException("the index has an invalid entry");
        }
        return entry;
    }

    private static Name text(ByteBuffer in, int at, int length) {
        if (length == 0) {
            return Name.EMPTY;
        }
        byte[] bytes = new byte[length];
        in.get(at, bytes);
        return new Name(bytes);
    }

    private boolean isValid() {
        long size = attributes.size();
        boolean named = name.isValid() && storedNumber >= 0;
        return switch (kind) {
            // Parents are numbered before their children, so following them ends at the root.
            case SELF -> directory == ROOT_DIRECTORY || (named && storedNumber < directory);
            case NAME_ONLY -> named;
            case SUBDIRECTORY -> named && attributes.isDirectory() && storedNumber > directory;
            case PACKED ->
                named && attributes.isRegular() && size >= 0 && offset >= 0 && offset <= Long.MAX_VALUE - size;
            case UNPACKED -> named && size >= 0 && hasValidType();
        };
    }

    private boolean hasValidType() {
        return switch (attributes.type()) {
            case Attributes.SYMLINK -> target.bytes().length > 0 && target.bytes().length < MAX_TARGET_BYTES;
            case Attributes.REGULAR,
                    Attributes.DIRECTORY,
                    Attributes.FIFO,
                    Attributes.SOCKET,
                    Attributes.BLOCK_DEVICE,
                    Attributes.CHARACTER_DEVICE -> true;
            default -> false;
        };
    }
}
