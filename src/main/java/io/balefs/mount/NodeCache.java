package io.balefs.mount;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toSet;

import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.CachedSource;
import io.balefs.cache.disk.SourceEviction;
import io.balefs.source.PosixSource;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Json;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The work of {@code balefs cache}: lists and evicts the datasets in one cache directory, whether or not mounts are using
 * it. A <em>dataset</em> here is everything that has been cached from one path. No daemon is needed, and a cache directory
 * that does not exist is not created.
 */
public final class NodeCache implements AutoCloseable {
    private final String path;

    /** Null if nothing has ever been cached at the path. */
    private final @Nullable CacheDirectory directory;

    /**
     * One line of {@code balefs cache list}.
     *
     * @param source null if only earlier releases, which did not record the path, have mounted the dataset
     * @param id what {@link #evict} takes in place of an unknown source; null if the source is known
     */
    public record Dataset(
            @Nullable String source,
            @Nullable String id,
            long sizeBytes,
            long dataBytes,
            long indexBytes,
            long lastUsedAtMillis,
            boolean mounted) {}

    /** What {@code balefs cache list --json} prints. The datasets that were used last come first. */
    public record Listing(int schema, String cacheDir, long sizeBytes, List<Dataset> datasets) {}

    /** What {@code balefs cache evict --json} prints. {@code datasets} are as they were before the eviction. */
    public record Eviction(int schema, String cacheDir, long freedBytes, List<Dataset> datasets) {}

    private NodeCache(String path, @Nullable CacheDirectory directory) {
        this.path = path;
        this.directory = directory;
    }

    /** Opens the directory that a mount with this value of {@link MountOption#CACHE_DIR} would use. */
    public static NodeCache open(Optional<String> chosen) throws IOException {
        String given = chosen.isPresent() ? chosen.get() : CacheDirectory.defaultPath();
        String path = PathArguments.resolve("cache directory", given);
        try {
            CacheDirectory directory = CacheDirectory.openIfPresent(path);
            return new NodeCache(directory == null ? path : directory.path(), directory);
        } catch (ErrnoException e) {
            throw new UserError("cannot open the cache directory " + given, e);
        }
    }

    public Listing list() throws IOException {
        List<Dataset> datasets = datasetsOf(sources());
        return new Listing(
                Json.SCHEMA,
                path,
                datasets.stream().mapToLong(Dataset::sizeBytes).sum(),
                datasets);
    }

    public Eviction evictAll() throws IOException {
        return evict(sources());
    }

    /** Evicts the dataset that a user has named: by its source, by the mount point of a mount of it, or by its id. */
    public Eviction evict(String name) throws IOException {
        List<CachedSource> all = sources();
        // The name is tried as it was typed first, because the source may be gone or may not answer.
        String typed = name.isEmpty() ? name : LocalPaths.lexical(name);
        List<CachedSource> named = select(
                all, source -> typed.equals(source.path()) || source.key().hex().equals(name));
        return evict(named.isEmpty() ? findByRealPath(name, all) : named);
    }

    /** An earlier release may have cached the directory that is at a path now, without recording the path. */
    private List<CachedSource> findByRealPath(String name, List<CachedSource> all) throws IOException {
        String real = PathArguments.resolve("source", name);
        if (!LocalPaths.exists(real)) {
            List<CachedSource> recorded = select(all, source -> real.equals(source.path()));
            if (recorded.isEmpty()) {
                throw new UserError("source " + name + " does not exist, and " + path
                        + " has no dataset of that name; balefs cache list shows the names");
            }
            return recorded;
        }
        try (PosixSource opened = PathArguments.openSource(name, false)) {
            String location = opened.location();
            long keyHigh = FilesystemStack.keyOf(opened).high();
            List<CachedSource> found = select(
                    all,
                    source -> location.equals(source.path()) || source.key().high() == keyHigh);
            if (found.isEmpty()) {
                refuseOverlap(name, location, all);
            }
            return found;
        }
    }

    /** Evicting nothing would mislead a user who meant a part of a dataset, or every dataset below a directory. */
    private static void refuseOverlap(String name, String location, List<CachedSource> all) throws UserError {
        for (Dataset dataset : datasetsOf(all)) {
            String source = dataset.source();
            if (source != null && (LocalPaths.isWithin(location, source) || LocalPaths.isWithin(source, location))) {
                throw new UserError(name + " is not a cached source, but " + source
                        + " is. Name a source as balefs cache list shows it.");
            }
        }
    }

    private Eviction evict(List<CachedSource> chosen) throws IOException {
        if (directory != null && !chosen.isEmpty()) {
            try {
                SourceEviction.evict(
                        directory, chosen.stream().map(CachedSource::key).collect(toSet()));
            } catch (ErrnoException e) {
                throw new UserError("cannot evict from " + path, e);
            }
        }
        long freedBytes = chosen.stream()
                .mapToLong(source -> source.mounted() ? source.dataBytes() : source.sizeBytes())
                .sum();
        return new Eviction(Json.SCHEMA, path, freedBytes, datasetsOf(chosen));
    }

    private List<CachedSource> sources() throws IOException {
        try {
            return directory == null ? List.of() : CachedSource.allIn(directory);
        } catch (ErrnoException e) {
            throw new UserError("cannot read the cache directory " + path, e);
        }
    }

    private static List<CachedSource> select(List<CachedSource> sources, Predicate<CachedSource> wanted) {
        return sources.stream().filter(wanted).toList();
    }

    /** Adds up the sources that have the same path, and leaves out those that are neither cached nor mounted. */
    private static List<Dataset> datasetsOf(List<CachedSource> sources) {
        return sources.stream()
                .filter(source -> source.sizeBytes() > 0 || source.mounted())
                .collect(groupingBy(source ->
                        Objects.requireNonNullElse(source.path(), source.key().hex())))
                .values()
                .stream()
                .map(NodeCache::sumOf)
                .sorted(Comparator.comparingLong(Dataset::lastUsedAtMillis).reversed())
                .toList();
    }

    private static Dataset sumOf(List<CachedSource> sources) {
        CachedSource first = sources.get(0);
        return new Dataset(
                first.path(),
                first.path() == null ? first.key().hex() : null,
                sources.stream().mapToLong(CachedSource::sizeBytes).sum(),
                sources.stream().mapToLong(CachedSource::dataBytes).sum(),
                sources.stream().mapToLong(CachedSource::indexBytes).sum(),
                sources.stream().mapToLong(CachedSource::usedAtMillis).max().orElseThrow(),
                sources.stream().anyMatch(CachedSource::mounted));
    }

    @Override
    public void close() {
        if (directory != null) {
            directory.close();
        }
    }
}
