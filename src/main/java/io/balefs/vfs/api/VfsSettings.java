package io.balefs.vfs.api;

import io.balefs.source.Globs;
import java.time.Duration;

/**
 * What the user chose for a mount.
 *
 * @param ttl for how long a check vouches for what it has seen
 * @param checksPerSecond this node's share of the optional checks, for all its mounts of the source together
 * @param checkBurst this node's share of the optional checks that may be made at once
 * @param live the paths that are never cached
 * @param fetchAhead how many requests the prefetching of busy directories may have at the source at a time; 0 turns it
 *     off
 * @param allowOther whether other users may use the mount, so that the kernel must be given ACLs
 */
public record VfsSettings(
        Freshness freshness,
        Duration ttl,
        double checksPerSecond,
        double checkBurst,
        Globs live,
        int fetchAhead,
        boolean allowOther) {}
