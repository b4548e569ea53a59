package io.balefs.mount;

import static io.balefs.mount.MountOption.ALLOW_OTHER;
import static io.balefs.mount.MountOption.CHECK_RATE;
import static io.balefs.mount.MountOption.FETCH_AHEAD;
import static io.balefs.mount.MountOption.FRESHNESS;
import static io.balefs.mount.MountOption.LIVE;
import static io.balefs.mount.MountOption.NO_PACKS;
import static io.balefs.mount.MountOption.PACKS;
import static io.balefs.mount.MountOption.TRANSPORT;
import static io.balefs.mount.MountOption.TTL;
import static io.balefs.mount.MountOption.WRITABLE;

import io.balefs.cache.disk.CacheDirectory;
import io.balefs.source.Globs;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.util.UserError;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.VfsSettings;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Everything that was asked for one mount. The command line, a TOML file, a rollout's arm and a predecessor daemon all
 * produce this record, and {@link Daemon} makes a mount from it. It is immutable.
 *
 * @param source the dataset's directory. Error messages quote both paths as they stand here
 * @param options the texts that were given for each {@link MountOption}, by the option's name. Keeping the texts lets a
 *     successor read exactly what this daemon read, with no code for any particular option
 * @param nodes on how many nodes the job runs; those nodes share {@code --check-rate}
 */
public record MountSpec(String source, String mountPoint, Map<String, List<String>> options, int nodes) {
    /** A person at a shell gets this many exact answers at once for each unit of {@code --check-rate}. */
    private static final int BURST_CHECKS_PER_RATE = 4;

    /** On Lustre 2.17, 499 checks took 827 requests for attributes and 522 for sizes. */
    private static final int REQUESTS_PER_CHECK = 3;

    /** A job uses so few of an environment's files that checks at the full rate would ask as much as the job does. */
    private static final int ENVIRONMENT_RATE_DIVISOR = 25;

    /** Options that are not valid, or that contradict each other. The message is meant for the user. */
    public static final class InvalidOptionsException extends IllegalArgumentException {
        InvalidOptionsException(String message) {
            super(message);
        }
    }

    public MountSpec {
        Map<String, List<String>> unknown = new HashMap<>(options);
        Map<String, List<String>> known = new LinkedHashMap<>();
        for (MountOption<?> option : MountOption.all()) {
            List<String> texts = unknown.remove(option.name());
            if (texts != null) {
                known.put(option.name(), List.copyOf(texts));
                checkValue(option, texts);
            }
        }
        if (!unknown.isEmpty()) {
            throw new InvalidOptionsException("Unknown mount options: " + String.join(", ", unknown.keySet()));
        }
        options = Collections.unmodifiableMap(known);
    }

    /** A mount on one node, with the default for every option. */
    public static MountSpec of(String source, String mountPoint) {
        return new MountSpec(source, mountPoint, Map.of(), 1);
    }

    public <T> T get(MountOption<T> option) {
        return option.parse(options.getOrDefault(option.name(), List.of()));
    }

    public MountSpec with(MountOption<?> option, String... texts) {
        return with(Map.of(option.name(), List.of(texts)));
    }

    /** A copy in which these options replace those of the same names. */
    public MountSpec with(Map<String, List<String>> replacements) {
        Map<String, List<String>> merged = new HashMap<>(options);
        merged.putAll(replacements);
        return new MountSpec(source, mountPoint, merged, nodes);
    }

    /**
     * A copy for a job's {@code --writable-source}. A pack of a folder of checkpoints would be out of date at once, and a
     * freshness that was chosen for the job's datasets, such as frozen, would hide the checkpoints that other nodes write.
     */
    public MountSpec asWritableSource() {
        MountSpec writable = with(WRITABLE, "true").with(MountOption.AUTO_PACK);
        return get(FRESHNESS) == Freshness.STRICT ? writable : writable.with(FRESHNESS, "auto");
    }

    public MountSpec withPaths(String newSource, String newMountPoint) {
        return new MountSpec(newSource, newMountPoint, options, nodes);
    }

    /**
     * A copy with the source's real location, which is another path altogether if the source lies in another balefs
     * mount. Absolute patterns of {@code --live} move along with the source.
     */
    MountSpec withRealSource(String location) throws UserError {
        String named = PathArguments.resolve("source", source);
        List<String> globs = get(LIVE).stream()
                .map(glob -> LocalPaths.isWithin(glob, named) && !LocalPaths.isWithin(glob, mountPoint)
                        ? LocalPaths.join(location, LocalPaths.relative(glob, named))
                        : glob)
                .toList();
        return withPaths(location, mountPoint).with(Map.of(LIVE.name(), globs));
    }

    /** A copy whose options mean the same in any working directory. */
    MountSpec withAbsoluteOptions() throws UserError {
        MountSpec absolute = this;
        for (MountOption<?> option : MountOption.all()) {
            if (option.form() == MountOption.Form.PATH) {
                for (String path : options.getOrDefault(option.name(), List.of())) {
                    absolute = absolute.with(
                            option,
                            option.equals(MountOption.CLUSTER)
                                    ? clusterDirectory().orElse(MountOption.OFF)
                                    : PathArguments.resolve("--" + option.name(), path));
                }
            }
        }
        return absolute;
    }

    /** The real path of the cache directory, which must lie outside the source and the mount point. */
    public String cacheDirectory(String sourceLocation) throws IOException {
        Optional<String> chosen = get(MountOption.CACHE_DIR);
        String given = chosen.isPresent() ? chosen.get() : CacheDirectory.defaultPath();
        String path = PathArguments.resolve("cache directory", given);
        if (LocalPaths.isWithin(path, sourceLocation) || LocalPaths.isWithin(path, mountPoint)) {
            throw new UserError("cache directory " + given + " is inside the source or the mount point (" + mountPoint
                    + "); choose another with --cache-dir");
        }
        return path;
    }

    /** The absolute path of the cluster directory, if one is named. Its filesystem is not asked, since that may have stalled. */
    Optional<String> clusterDirectory() throws UserError {
        Optional<String> given = get(MountOption.CLUSTER);
        if (given.equals(Optional.of(""))) {
            throw new UserError("--cluster needs a directory, or the word off");
        }
        try {
            return given.isEmpty() ? given : Optional.of(LocalPaths.lexical(given.get()));
        } catch (ErrnoException e) {
            throw new UserError("cannot find the working directory, in which --cluster " + given.get() + " lies", e);
        }
    }

    public boolean usesKernelTransport() {
        return get(TRANSPORT) == MountOption.TransportKind.KERNEL;
    }

    /** Throws {@link InvalidOptionsException} for options that do not go together. This resolves the two paths. */
    public void check() throws UserError {
        MountSpec real =
                withPaths(PathArguments.resolve("source", source), PathArguments.resolve("mount point", mountPoint));
        refuse(get(NO_PACKS) && get(PACKS).isPresent(), "--packs and --no-packs contradict each other");
        refuse(
                get(ALLOW_OTHER) && !usesKernelTransport(),
                "--allow-other needs the kernel transport, since jnr-fuse cannot enforce ACLs");
        refuse(get(WRITABLE) && !usesKernelTransport(), "--writable needs the kernel transport; jnr-fuse is read-only");
        refuse(
                get(WRITABLE) && get(ALLOW_OTHER) && Host.uid() != 0,
                "--writable with --allow-other needs root, to write as each caller. Let each user mount it, or use balefs run.");
        refuse(
                get(MountOption.GPU_METRICS) && get(MountOption.METRICS).isEmpty(),
                "--gpu-metrics needs --metrics HOST:PORT");
        real.liveGlobs();
    }

    /** The options that the read-only filesystem needs. The source and the mount point must be real paths. */
    public VfsSettings vfsSettings() {
        double rate =
                get(CHECK_RATE) / nodes / (get(FRESHNESS) == Freshness.ENVIRONMENT ? ENVIRONMENT_RATE_DIVISOR : 1);
        return new VfsSettings(
                get(FRESHNESS),
                get(TTL),
                rate / REQUESTS_PER_CHECK,
                rate * BURST_CHECKS_PER_RATE,
                liveGlobs(),
                get(FETCH_AHEAD),
                get(ALLOW_OTHER));
    }

    /** A pattern of {@code --live} may be an absolute path under the mount point or under the source. */
    private Globs liveGlobs() {
        List<String> globs = new ArrayList<>();
        for (String glob : get(LIVE)) {
            String root = LocalPaths.isWithin(glob, mountPoint) ? mountPoint : source;
            globs.add(LocalPaths.isWithin(glob, root) ? "/" + LocalPaths.relative(glob, root) : glob);
        }
        try {
            return new Globs(globs);
        } catch (IllegalArgumentException e) {
            throw invalidValue(LIVE, e);
        }
    }

    private static void checkValue(MountOption<?> option, List<String> texts) {
        try {
            option.parse(texts);
        } catch (IllegalArgumentException e) {
            throw invalidValue(option, e);
        }
    }

    private static InvalidOptionsException invalidValue(MountOption<?> option, IllegalArgumentException cause) {
        return new InvalidOptionsException("Invalid value for option '--" + option.name() + "': " + cause.getMessage());
    }

    private static void refuse(boolean contradiction, String message) {
        if (contradiction) {
            throw new InvalidOptionsException(message);
        }
    }
}
