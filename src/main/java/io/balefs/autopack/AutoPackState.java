package io.balefs.autopack;

/**
 * What {@code --auto-pack} is doing for one mount.
 *
 * @param filesDone how many of the files found this node's packer has dealt with, including those of earlier jobs
 * @param filesFound how many files this node's packer has found so far
 * @param detail a clause for the user, such as the cause and the remedy of a failure; empty if there is nothing to add
 */
public record AutoPackState(Phase phase, long filesDone, long filesFound, String detail) {
    /** The phases of automatic packing. */
    public enum Phase {
        /** The option was not given, or does not apply to this source. */
        OFF,
        /** The source had a current pack already. */
        CURRENT,
        /** A pack may be needed, and nobody is known to be making it yet. */
        WAITING,
        /** This mount is packing, or was when it was closed. */
        PACKING,
        /** Another mount is packing. */
        ELSEWHERE,
        /** The mount has taken up a pack that was published while it ran. */
        PUBLISHED,
        FAILED
    }

    public static AutoPackState of(Phase phase, String detail) {
        return new AutoPackState(phase, 0, 0, detail);
    }
}
