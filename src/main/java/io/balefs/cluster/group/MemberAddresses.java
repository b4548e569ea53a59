package io.balefs.cluster.group;

import org.jgroups.Address;
import org.jgroups.stack.IpAddress;
import org.jgroups.util.ExtendedUUID;
import org.jspecify.annotations.Nullable;

/** A member's JGroups address carries the whole {@link GroupMember}, so a view is all that anyone needs to reach the others. */
final class MemberAddresses {
    private static final String MEMBER_KEY = "m";

    private MemberAddresses() {}

    static Address addressOf(GroupMember member) {
        return new ExtendedUUID(
                        member.id().getMostSignificantBits(), member.id().getLeastSignificantBits())
                .put(MEMBER_KEY, member.encode());
    }

    static @Nullable GroupMember memberOf(@Nullable Address address) {
        byte[] bytes = address instanceof ExtendedUUID extended ? extended.get(MEMBER_KEY) : null;
        return bytes == null ? null : GroupMember.decode(bytes);
    }

    static IpAddress physicalAddressOf(GroupMember member) {
        return new IpAddress(member.address(), member.groupPort());
    }
}
