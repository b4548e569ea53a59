package io.balefs.cluster.wire;

import io.balefs.cache.chunk.Blob;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;

/**
 * What one member asks of another. No request changes the sourceId, or hands the other member any data to keep.
 *
 * <pre>
 * Big-endian
 *  0 u8 version (1)   1 u8 kind   2 u16 length of the name, at most 4,352   4 u64 source   12 u64 asking node
 * 20 u64 number      28 u32 offset   32 u32 length   36 the name
 * </pre>
 *
 * @param sourceId stands for the source that the group reads. A member answers only for its own
 * @param name of a blob, its {@code SharedName}; of a directory, its path
 * @param number of a blob, the index of a chunk; of a directory, the greatest age of the answer in nanoseconds
 * @param offset with {@code length}, the range within the chunk. Only {@link Kind#RANGE} uses the two
 */
@SuppressWarnings("ArrayRecordComponent") // the record is never compared
public record PeerRequest(Kind kind, long sourceId, long askingNode, byte[] name, long number, int offset, int length) {
    /** Room for a path of 4,096 bytes, with a file name of a pack after it. */
    public static final int MAX_NAME_BYTES = 4352;

    private static final int VERSION = 1;
    private static final int HEADER_BYTES = 36;

    /** The kinds of request. A kind's code on the wire is its position here, so a new kind goes at the end. */
    public enum Kind {
        /** Asks for the members of the member's group, which also shows that the member is still running. */
        MEMBERS,
        /** Asks for the member's counters, as JSON. */
        STATUS,
        /** Asks for a check of a directory. The answer is u64 version and u64 age in nanoseconds. */
        DIRECTORY,
        /** Asks the owner for part of a chunk. */
        RANGE,
        /** Asks the owner for a chunk that a reader is waiting for. This and the next two may be answered by a referral. */
        CHUNK_FOR_READER,
        CHUNK_FOR_COPY,
        CHUNK_FOR_WARM,
        /** Asks the owner to have a chunk on its disk. The answer has no data. */
        STAGE,
        /** Asks a member for a chunk that the member may have from when it was the owner. */
        CHUNK_IF_CACHED,
        /** Asks the member that a referral names for a chunk that the member has, or is fetching. */
        CHUNK_BY_REFERRAL,
        /** Asks the owner to verify its copy of a chunk. The request is always declined afterwards. */
        VERIFY
    }

    /** A request that names nothing. */
    public static PeerRequest of(Kind kind, long sourceId) {
        return new PeerRequest(kind, sourceId, 0, new byte[0], 0, 0, 0);
    }

    @SuppressWarnings("EnumOrdinal")
    public byte[] encode() {
        return ByteBuffer.allocate(HEADER_BYTES + name.length)
                .put((byte) VERSION)
                .put((byte) kind.ordinal())
                .putShort((short) name.length)
                .putLong(sourceId)
                .putLong(askingNode)
                .putLong(number)
                .putInt(offset)
                .putInt(length)
                .put(name)
                .array();
    }

    /** Reads one request. Throws {@link ProtocolException} for one that no member sends, and EOFException if the input ends. */
    @SuppressWarnings("EnumOrdinal")
    public static PeerRequest read(DataInputStream in) throws IOException {
        byte[] bytes = new byte[HEADER_BYTES];
        in.readFully(bytes);
        ByteBuffer header = ByteBuffer.wrap(bytes);
        int kind = Byte.toUnsignedInt(header.get(1));
        int nameBytes = Short.toUnsignedInt(header.getShort(2));
        long number = header.getLong(20);
        int offset = header.getInt(28);
        int length = header.getInt(32);
        if (header.get(0) != VERSION || kind >= Kind.values().length) {
            throw new ProtocolException("the request is of an unknown version or kind");
        }
        if (nameBytes > MAX_NAME_BYTES
                || number < 0
                || offset < 0
                || length < 0
                || length > Blob.CHUNK_BYTES - offset) {
            throw new ProtocolException("the request is beyond the limits");
        }
        byte[] name = new byte[nameBytes];
        in.readFully(name);
        return new PeerRequest(
                Kind.values()[kind], header.getLong(4), header.getLong(12), name, number, offset, length);
    }
}
