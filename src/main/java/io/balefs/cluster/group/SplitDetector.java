package io.balefs.cluster.group;

import java.time.Duration;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Decides when a member should leave its group and join anew. JGroups normally merges the parts of a split group within
 * seconds. On overloaded nodes, though, a merge can reach only some of the members, and the parts can then stay apart for good.
 * Joining anew does not depend on any earlier state. One thread calls.
 */
final class SplitDetector {
    /** How long JGroups is given to merge, and how often a member compares its view with its coordinator's. */
    static final Duration PATIENCE = Duration.ofSeconds(30);

    /** How soon a member compares again when the views have differed. A new view may only have been on its way. */
    static final Duration SECOND_LOOK = Duration.ofSeconds(4);

    private final GroupMember self;
    private final Function<GroupMember, List<GroupMember>> viewOf;
    private long compareAtNanos;
    private long yieldAtNanos;
    private @Nullable GroupMember differedFrom;

    /** {@code viewOf} asks a member for its view, which is empty if the member does not answer. */
    SplitDetector(GroupMember self, Function<GroupMember, List<GroupMember>> viewOf, long nowNanos) {
        this.self = self;
        this.viewOf = viewOf;
        compareAtNanos = nowNanos + PATIENCE.toNanos();
        yieldAtNanos = compareAtNanos;
    }

    /** Whether this member's coordinator has dropped this member, or has a coordinator of its own. */
    boolean isLeftBehind(GroupMember coordinator, long nowNanos) {
        if (nowNanos - compareAtNanos < 0) {
            return false;
        }
        List<GroupMember> view = viewOf.apply(coordinator);
        // A coordinator that does not answer is left to failure detection.
        boolean differs =
                !view.isEmpty() && !(view.contains(self) && view.get(0).equals(coordinator));
        boolean differedBefore = coordinator.equals(differedFrom);
        differedFrom = differs ? coordinator : null;
        compareAtNanos = nowNanos + (differs ? SECOND_LOOK : PATIENCE).toNanos();
        return differs && differedBefore;
    }

    /**
     * Whether this member, which is a coordinator, should move to a larger part of the group. The wait for a merge is renewed
     * only while this member is a coordinator and sees no larger part. So a member that has just become the coordinator has usually
     * no wait left, and follows a predecessor that has moved.
     */
    boolean shouldYield(List<GroupMember> view, List<List<GroupMember>> otherViews, long nowNanos) {
        if (otherViews.stream().noneMatch(other -> outranks(other, view))) {
            yieldAtNanos = nowNanos + PATIENCE.toNanos();
        }
        return nowNanos - yieldAtNanos >= 0;
    }

    private boolean outranks(List<GroupMember> other, List<GroupMember> own) {
        boolean listsOther = own.contains(other.get(0));
        if (listsOther != other.contains(self)) {
            return listsOther; // a coordinator that has been dropped still lists the members that have dropped it
        }
        return other.size() == own.size() ? other.get(0).id().compareTo(self.id()) < 0 : other.size() > own.size();
    }
}
