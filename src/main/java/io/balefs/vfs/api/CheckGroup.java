package io.balefs.vfs.api;

import io.balefs.source.SourcePath;
import io.balefs.util.MayRestart;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** The other nodes of a mount's group, as far as checks of the source are shared with them. Any thread may call. */
public interface CheckGroup {
    /** For a mount that is in no group. */
    CheckGroup NONE = new CheckGroup() {};

    /**
     * This member's part of the optional checks.
     *
     * @param slices into how many slices the sweep's files are divided, which is the number of members that sweep
     * @param firstSlice the slice of this member's first rotation
     * @param rateFactor what is left of the mount's rate of checks once that is divided among the members that sweep
     * @param burstFactor what is left of the mount's burst of checks once that is divided among all members
     */
    record Share(int slices, int firstSlice, double rateFactor, double burstFactor) {
        public static final Share WHOLE = new Share(1, 0, 1, 1);
    }

    /**
     * Asks the member that checks a directory for the group. Returns null if this mount has to ask the source itself. The
     * wait is bounded.
     *
     * @param maxAgeNanos how old the answer may be
     * @param awaitsGroup whether to wait for a join that is under way
     */
    @MayRestart
    default @Nullable Sighting ask(SourcePath directory, long maxAgeNanos, boolean awaitsGroup) throws IOException {
        return null;
    }

    /** Tells the other members of a change, without waiting. */
    default void announce(Change change) {}

    /** Says that this mount's sweep is running. The mount repeats this for as long as that is so. */
    default void noteSweeping() {}

    default Share share() {
        return Share.WHOLE;
    }
}
