package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cluster.ClusterMember;
import io.balefs.index.MetadataIndex;
import io.balefs.mount.FilesystemStack;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.mount.SharedResources;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.build.PackOptions;
import io.balefs.pack.build.Packer;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Fd;
import io.balefs.sys.InodeCalls;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Clock;
import io.balefs.util.TaskRank;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.OptionalLong;

/** A mount that is opened as a daemon opens it, but whose {@link Vfs} is called directly and not by a kernel. */
public final class InProcessMount implements AutoCloseable {
    private final PosixSource source;
    private final SharedResources shared = SharedResources.start();
    private final FilesystemStack stack;
    private boolean closed;

    /** Uses the pack beside the source if there is one. The paths in {@code options} are ignored. */
    public InProcessMount(Path sourcePath, Path cachePath, OptionalLong cacheBytes, MountSpec options, Clock clock)
            throws IOException {
        this(PosixSource.open(sourcePath.toString(), new SourceMetrics()), cachePath, cacheBytes, options, clock, null);
    }

    /** Takes over the source. With a predecessor, the mount starts as it does after a crash. */
    InProcessMount(
            PosixSource source,
            Path cachePath,
            OptionalLong cacheBytes,
            MountSpec options,
            Clock clock,
            FilesystemStack.Predecessor predecessor)
            throws IOException {
        this(source, FilesystemStack.keyOf(source), cachePath, cacheBytes, options, clock, predecessor);
    }

    private InProcessMount(
            PosixSource source,
            CacheKey sourceKey,
            Path cachePath,
            OptionalLong cacheBytes,
            MountSpec options,
            Clock clock,
            FilesystemStack.Predecessor predecessor)
            throws IOException {
        this.source = source;
        MountSpec spec = options.withPaths(
                        source.location(),
                        cachePath.resolveSibling("mount-point").toString())
                .with(MountOption.CACHE_DIR, cachePath.toString());
        if (cacheBytes.isPresent()) {
            spec = spec.with(MountOption.CACHE_SIZE, Long.toString(cacheBytes.getAsLong()));
        }
        try {
            stack = FilesystemStack.open(spec, source, sourceKey, shared, predecessor, root -> {}, clock);
        } catch (IOException e) {
            shared.close();
            source.close();
            throw e;
        }
    }

    /** A mount whose cache does not depend on where the source lies. */
    static InProcessMount withSourceKey(
            CacheKey sourceKey, Path sourcePath, Path cachePath, MountSpec options, Clock clock) throws IOException {
        PosixSource source = PosixSource.open(sourcePath.toString(), new SourceMetrics());
        return new InProcessMount(source, sourceKey, cachePath, OptionalLong.empty(), options, clock, null);
    }

    /** The options of a mount that prefetches with two requests at a time. */
    public static MountSpec settings(Freshness freshness, Duration ttl, int checkRate) {
        return MountSpec.of("", "")
                .with(MountOption.FRESHNESS, freshness.name().toLowerCase(Locale.ROOT))
                .with(MountOption.TTL, ttl.toMillis() + "ms")
                .with(MountOption.CHECK_RATE, Integer.toString(checkRate))
                .with(MountOption.FETCH_AHEAD, "2");
    }

    public static void pack(Path sourcePath, long shardBytes, boolean all, boolean full, Clock clock)
            throws IOException {
        pack(sourcePath, PackPlaces.BESIDE_ONLY, shardBytes, all, full, clock);
    }

    /** Packs to the place that {@code balefs pack} would choose, and returns that place. */
    static String pack(Path sourcePath, PackPlaces places, long shardBytes, boolean all, boolean full, Clock clock)
            throws IOException {
        try (PosixSource source = PosixSource.open(sourcePath.toString(), new SourceMetrics())) {
            PackOptions options = new PackOptions(
                    before -> new Manifest.Recipe(
                            shardBytes, all ? Long.MAX_VALUE : PackEntry.MAX_SMALL_BYTES, List.of()),
                    full,
                    true,
                    false,
                    false,
                    null,
                    TaskRank.SINGLE_TASK);
            String path = places.forWriting(source);
            places.prepare(path);
            new Packer(source, options, clock).pack(path);
            assertThat(places.notePublished(source, path)).isTrue();
            return path;
        }
    }

    public Vfs vfs() {
        return stack.vfs();
    }

    MetadataIndex index() {
        return stack.index();
    }

    ClusterMember cluster() {
        return stack.cluster();
    }

    PosixSource source() {
        return source;
    }

    DataCache.Stats dataCacheStats() {
        return stack.dataCache().stats();
    }

    List<String> warnings() {
        return stack.warnings().latest().stream().map(Warnings.Warning::kind).toList();
    }

    List<String> warningMessages() {
        return stack.warnings().latest().stream().map(Warnings.Warning::message).toList();
    }

    /** Closes the mount, and returns what a supervisor would have kept for the next daemon. */
    FilesystemStack.Predecessor handOver() throws IOException {
        CacheDirectory.Slot slot = stack.slot();
        Fd lock = InodeCalls.reopen(slot.lock(), Fd.O_RDWR);
        close();
        assertThat(lock.tryLock()).isTrue();
        return new FilesystemStack.Predecessor(
                new FilesystemStack.InheritedSlot(LocalPaths.name(slot.path()), lock), stack.isStandalone());
    }

    @Override
    public void close() throws IOException {
        if (!closed) {
            closed = true;
            stack.close();
            shared.close();
            source.close();
        }
    }
}
