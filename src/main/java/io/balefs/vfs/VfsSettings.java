package io.balefs.vfs;

import io.balefs.source.Globs;
import java.time.Duration;

/**
 * What the user chose for a mount.
 *
 * @param checksPerSecond this node's share of the optional checks, for all its mounts of the source together
 * @param checkBurst likewise, of the checks that may be made at once
 * @param fetchAhead how many requests fetching ahead may have at the source at a time; 0 turns it off
 */
public record VfsSettings(
        Freshness freshness,
        Duration ttl,
        double checksPerSecond,
        double checkBurst,
        Globs live,
        int fetchAhead,
        boolean allowOther) {}
