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
     * @param slice the slice that this member checks at the moment
     * @param rateFactor what is left of the mount's rate of checks once that is divided among the members that sweep
     * @param burstFactor what is left of the mount's burst of checks once that is divided among all members
     */
    record Share(int slices, int slice, double rateFactor, double burstFactor) {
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

    /** Says that this mount's sweep is running, and how many rotations it has made. The mount repeats this while it sweeps. */
    default void noteSweeping(long rotations) {}

    default Share share() {
        return Share.WHOLE;
    }
}
