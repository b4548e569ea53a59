package io.balefs.measure.bench;

import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.util.Cleanup;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One way of reading a dataset: a path as it is, or a balefs mount of it.
 *
 * @param options the options of the mount, or null for a plain path
 */
record Rung(String name, String path, @Nullable List<String> options) {
    static final String RAW = "raw";

    private static final String SCRATCH_PREFIX = "balefs-rung-";

    /** Work on the dataset at some path. */
    interface Use {
        void accept(String root) throws IOException;
    }

    /** Returns the rungs from the cheapest to the most costly. */
    static List<Rung> ladder(String source, String pack, Map<String, String> candidates) {
        List<Rung> rungs = new ArrayList<>(List.of(
                new Rung(RAW, source, null),
                // With a TTL of 0 every open would also ask the source about each parent directory, which the raw
                // path does not do.
                new Rung(
                        "packed",
                        source,
                        List.of("--packs", pack, "--cache-size", "0", "--freshness", "strict", "--ttl", "1s")),
                new Rung("metadata-cache", source, List.of("--packs", pack, "--cache-size", "0")),
                new Rung("staging", source, List.of("--packs", pack))));
        candidates.forEach((name, path) -> rungs.add(new Rung(name, path, null)));
        return rungs;
    }

    static boolean isRungMount(MountEntry mount) {
        return LocalPaths.name(LocalPaths.parent(mount.mountPoint())).startsWith(SCRATCH_PREFIX);
    }

    /**
     * Calls {@code use} with the dataset's root on this rung. A mount is made for the call, with an empty cache under
     * {@code cacheParent} or else TMPDIR.
     */
    void use(@Nullable String cacheParent, Use use) throws IOException {
        if (options == null) {
            use.accept(path);
            return;
        }
        try (TemporaryDirectory scratch = cacheParent == null
                ? new TemporaryDirectory(SCRATCH_PREFIX)
                : new TemporaryDirectory(cacheParent, SCRATCH_PREFIX, "--cache-dir")) {
            String mountPoint = scratch.path() + "/mount";
            LocalPaths.createDirectories(mountPoint, 0700);
            Cleanup unmount = new Cleanup(() -> unmount(mountPoint));
            try (unmount) {
                BalefsCommands.run(Stream.concat(
                                Stream.of("mount", path, mountPoint, "--cache-dir", scratch.path() + "/cache"),
                                options.stream())
                        .toList());
                use.accept(mountPoint);
            }
        }
    }

    private static void unmount(String mountPoint) throws IOException {
        if (MountEntry.at(mountPoint).isPresent()) {
            try {
                BalefsCommands.run(List.of("unmount", mountPoint));
            } catch (UserError e) {
                BalefsCommands.run(List.of("unmount", "--lazy", mountPoint));
            }
        }
    }
}
