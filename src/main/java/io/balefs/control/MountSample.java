package io.balefs.control;

/**
 * What the metrics show of one mount at one moment.
 *
 * @param waitsForSource whether some call to the source has yet to return
 * @param hasStalePack whether the mount has found that its pack no longer matches the source
 */
public record MountSample(Status status, boolean waitsForSource, boolean hasStalePack) {}
