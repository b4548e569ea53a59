package io.balefs.vfs.api;

/**
 * What a check of a directory has found, in a form that needs no common clock.
 *
 * @param version the {@code versionDigest} of a version that had settled
 * @param ageNanos how long ago the check began
 */
public record Sighting(long version, long ageNanos) {}
