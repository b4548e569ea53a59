package io.balefs.pack;

import io.balefs.pack.build.ShardWriter;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;

/**
 * One entry of the pack index. Entries are sorted by directory number, then by the hash of the name.
 *
 * <pre>
 *  0 u64 hash      8 u32 directory   12 u16 kind   14 u16 name length   16 u32 where in the block the name starts
 * 20 u32 link     24 u64 offset      32 u32 CRC-32C   36 u16 length of the link target, which follows the name
 * 38 u16 flags: 1 plain   40 attributes
 * </pre>
 *
 * @param link the shard of a packed file, the number of a subdirectory, or the parent of a directory's own entry
 * @param plain whether it is known to have no ACL
 */
public record PackEntry(
        int directory,
        Kind kind,
        Name name,
        Attributes attributes,
        Name target,
        int link,
        long offset,
        int crc,
        boolean plain) {

    /** A larger file is read and checked in pieces, and by default stays on the source. */
    public static final int MAX_SMALL_BYTES = 4 << 20;

    public static final int BYTES = 128;
    public static final int MAX_TARGET_BYTES = 4096;

    /** What an entry says. The order is part of the format. */
    public enum Kind {
        /** A directory's own entry, first among its entries: its name, and the version that was listed. */
        SELF,
        /** A name whose attributes must be asked of the source. */
        NAME_ONLY,
        /** Attributes without data, or a directory without its entries. */
        UNPACKED,
        PACKED,
        SUBDIRECTORY;

        private static final List<Kind> BY_CODE = List.of(values());
    }

    public static PackEntry withoutData(int directory, Kind kind, Name name, Attributes attributes, int link) {
        return new PackEntry(directory, kind, name, attributes, Fd.SELF, link, 0, 0, false);
    }

    public PackEntry at(ShardWriter.Placed place) {
        return new PackEntry(
                directory, kind, name, attributes, target, place.shard(), place.offset(), place.crc(), plain);
    }

    public PackEntry inShard(int shard) {
        return at(new ShardWriter.Placed(shard, offset, crc));
    }

    public PackEntry named(int newDirectory, Name newName, Attributes newAttributes) {
        return new PackEntry(newDirectory, kind, newName, newAttributes, target, link, offset, crc, plain);
    }

    /** Whether the pack lacks its attributes or its bytes. */
    public boolean needsSource() {
        return kind == Kind.NAME_ONLY
                || (kind == Kind.UNPACKED && (attributes.isRegular() || attributes.isDirectory()));
    }

    /** Equal for entries that say the same, whatever the number of their shard. */
    public long digest(String shard) {
        return Name.of(directory + "/" + kind + "/" + name.hash() + "/" + attributes.versionDigest() + "/" + shard + "/"
                        + offset)
                .hash();
    }

    /** On its own, outside any block. */
    public byte[] encode() {
        ByteBuffer out = IndexLayout.buffer(BYTES + textBytes());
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

    public int textBytes() {
        return name.bytes().length + target.bytes().length;
    }

    /** Writes the fixed part at the buffer's position, and the text at {@code textAt}. */
    public void write(ByteBuffer out, int textAt) {
        out.putLong(hash()).putInt(directory);
        out.putShort((short) Kind.BY_CODE.indexOf(kind))
                .putShort((short) name.bytes().length)
                .putInt(textAt);
        out.putInt(link)
                .putLong(offset)
                .putInt(crc)
                .putShort((short) target.bytes().length)
                .putShort((short) (plain ? 1 : 0));
        attributes.write(out);
        out.put(textAt, name.bytes()).put(textAt + name.bytes().length, target.bytes());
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
        PackEntry entry = new PackEntry(
                in.getInt(at + 8),
                Kind.BY_CODE.get(code),
                text(in, textAt, nameBytes),
                Attributes.read(in, at + 40),
                text(in, textAt + nameBytes, targetBytes),
                in.getInt(at + 20),
                in.getLong(at + 24),
                in.getInt(at + 32),
                (in.getShort(at + 38) & 1) != 0);
        if (entry.hash() != in.getLong(at) || !entry.isSound()) {
            throw new PackFormatException("the index has an invalid entry");
        }
        return entry;
    }

    private static Name text(ByteBuffer in, int at, int length) {
        if (length == 0) {
            return Fd.SELF;
        }
        byte[] bytes = new byte[length];
        in.get(at, bytes);
        return new Name(bytes);
    }

    private boolean isSound() {
        long size = attributes.size();
        boolean named = name.isValid() && link >= 0;
        return switch (kind) {
            // Parents are numbered before their children, so following them ends at the root.
            case SELF -> directory == 0 || (named && link < directory);
            case NAME_ONLY -> named;
            case SUBDIRECTORY -> named && attributes.isDirectory() && link > directory;
            case PACKED ->
                named && attributes.isRegular() && size >= 0 && offset >= 0 && offset <= Long.MAX_VALUE - size;
            case UNPACKED -> named && size >= 0 && hasSoundType();
        };
    }

    private boolean hasSoundType() {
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
