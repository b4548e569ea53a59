package io.balefs.measure.probe;

/** The time that a job waited for the files of one mount, and the deepest directory in which nearly all of it fell. */
public record DirectoryWait(MountedDirectory directory, double seconds) {}
