package io.balefs.cluster;

import io.balefs.source.SourcePath;
import io.balefs.vfs.api.Change;
import java.io.ByteArrayOutputStream;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a member broadcasts to its group.
 *
 * <pre>
 * Big-endian.   0 u8 kind   1 u64 rotations   9 any number of changes
 * A change:     0 u8 kind   1 u64 version     9 u16 length of the path   11 the path
 * </pre>
 *
 * @param rotations for {@link Kind#SWEEPING}, how many rotations the sender has made
 */
public record Notice(Kind kind, long rotations, List<Change> changes) {
    static final Notice WARMING = new Notice(Kind.WARMING, 0, List.of());
    static final Notice LEAVING = new Notice(Kind.LEAVING, 0, List.of());

    /** A change of a longer path is not announced. */
    static final int MAX_PATH_BYTES = 4096;

    private static final int HEADER_BYTES = 9;

    /** A kind's code on the wire is its position here, and likewise the code of a kind of change. */
    public enum Kind {
        CHANGES,
        /** The sender's sweep is running, and takes a slice of the files. */
        SWEEPING,
        /** The sender is unmounting, and will not be back in a moment. */
        LEAVING,
        /** The sender is running {@code balefs warm}, and may yet ask for chunks. */
        WARMING
    }

    @SuppressWarnings("EnumOrdinal")
    public byte[] encode() {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        out.writeBytes(ByteBuffer.allocate(HEADER_BYTES)
                .put((byte) kind.ordinal())
                .putLong(rotations)
                .array());
        for (Change change : changes) {
            byte[] path = change.path().bytes();
            if (path.length <= MAX_PATH_BYTES) {
                out.writeBytes(ByteBuffer.allocate(1 + Long.BYTES + Short.BYTES + path.length)
                        .put((byte) change.kind().ordinal())
                        .putLong(change.version())
                        .putShort((short) path.length)
                        .put(path)
                        .array());
            }
        }
        return out.toByteArray();
    }

    /** Returns null for a message that this release does not understand. A change that it does not understand is left out. */
    @SuppressWarnings("EnumOrdinal")
    public static @Nullable Notice decode(byte[] message) {
        if (message.length < HEADER_BYTES || Byte.toUnsignedInt(message[0]) >= Kind.values().length) {
            return null;
        }
        List<Change> changes = new ArrayList<>();
        try {
            for (ByteBuffer in = ByteBuffer.wrap(message).position(HEADER_BYTES); in.hasRemaining(); ) {
                int kind = Byte.toUnsignedInt(in.get());
                long version = in.getLong();
                byte[] bytes = new byte[Short.toUnsignedInt(in.getShort())];
                in.get(bytes);
                SourcePath path = SourcePath.parse(bytes);
                if (path != null && kind < Change.Kind.values().length) {
                    changes.add(new Change(Change.Kind.values()[kind], path, version));
                }
            }
        } catch (BufferUnderflowException e) {
            return null;
        }
        return new Notice(Kind.values()[message[0]], ByteBuffer.wrap(message).getLong(1), changes);
    }
}
