package io.balefs.cluster.group;

import java.io.ByteArrayOutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * One running mount in a group.
 *
 * @param id new each time a mount joins a group
 * @param node stands for the mount's cache directory, and so outlasts the mount. Chunks are placed by this number. Two
 *     mounts that share a cache directory are one node
 * @param groupPort where JGroups listens
 * @param requestPort where the member takes {@code PeerRequest}s
 */
public record GroupMember(UUID id, long node, InetAddress address, int groupPort, int requestPort) {
    private static final int FIXED_BYTES = 28;

    public InetSocketAddress requestAddress() {
        return new InetSocketAddress(address, requestPort);
    }

    /** u128 id, u64 node, u16 and u16 ports, and the 4 or 16 bytes of the address; big-endian. */
    byte[] encode() {
        byte[] host = address.getAddress();
        return ByteBuffer.allocate(FIXED_BYTES + host.length)
                .putLong(id.getMostSignificantBits())
                .putLong(id.getLeastSignificantBits())
                .putLong(node)
                .putShort((short) groupPort)
                .putShort((short) requestPort)
                .put(host)
                .array();
    }

    /** Each member as {@link #encode} gives it, after a u8 length. */
    public static byte[] encodeAll(List<GroupMember> members) {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        for (GroupMember member : members) {
            byte[] bytes = member.encode();
            out.write(bytes.length);
            out.writeBytes(bytes);
        }
        return out.toByteArray();
    }

    /** What is not a member is left out. */
    public static List<GroupMember> decodeAll(byte[] bytes) {
        List<GroupMember> members = new ArrayList<>();
        for (int at = 0; at < bytes.length; at += 1 + Byte.toUnsignedInt(bytes[at])) {
            GroupMember member = decode(
                    Arrays.copyOfRange(bytes, at + 1, Math.min(bytes.length, at + 1 + Byte.toUnsignedInt(bytes[at]))));
            if (member != null) {
                members.add(member);
            }
        }
        return members;
    }

    /** Returns null if the bytes are not a member. */
    static @Nullable GroupMember decode(byte[] bytes) {
        try {
            ByteBuffer in = ByteBuffer.wrap(bytes);
            return bytes.length < FIXED_BYTES
                    ? null
                    : new GroupMember(
                            new UUID(in.getLong(0), in.getLong(8)),
                            in.getLong(16),
                            InetAddress.getByAddress(Arrays.copyOfRange(bytes, FIXED_BYTES, bytes.length)),
                            Short.toUnsignedInt(in.getShort(24)),
                            Short.toUnsignedInt(in.getShort(26)));
        } catch (UnknownHostException e) {
            return null; // the address has a length that no address has
        }
    }

    /** The address and the port for requests, as people write them. */
    public String describe() {
        String host = address.getHostAddress();
        return (host.contains(":") ? "[" + host + "]" : host) + ":" + requestPort;
    }
}
