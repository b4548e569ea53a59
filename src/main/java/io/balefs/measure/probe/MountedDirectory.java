package io.balefs.measure.probe;

import io.balefs.sys.MountEntry;

/** A directory, with the mount that it lies on. */
public record MountedDirectory(MountEntry mount, String path) {}
