package io.balefs.vfs.packs;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.StoreLinks;
import io.balefs.source.PosixSource;
import io.balefs.source.RootListener;
import io.balefs.source.Source;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Reaches the places of nested packs by their absolute paths. A place within the source is reached through the source's
 * descriptor, because the mount may cover its path, and a place in the store through one descriptor of the store. So a
 * nested pack holds no descriptor of its own. Any thread may call.
 */
public final class NestedPlaces implements AutoCloseable {
    private final PosixSource source;
    private final Optional<String> store;
    private final String mountPoint;

    /** The store and the root of the machine's tree, as far as they have been needed. */
    private final Map<String, PosixSource> bases = new ConcurrentHashMap<>();

    private volatile boolean closed;

    /** A path below an open directory. */
    record Reached(PosixSource base, SourcePath path) {
        Attributes stat(boolean sync) throws IOException {
            return base.stat(path, sync);
        }

        Reached child(Name name) {
            return new Reached(base, path.child(name));
        }
    }

    public NestedPlaces(PosixSource source, Optional<String> store, String mountPoint) {
        this.source = source;
        this.store = store;
        this.mountPoint = mountPoint;
    }

    Optional<String> store() {
        return store;
    }

    public boolean isInStore(String path) {
        return store.isPresent() && LocalPaths.isWithin(path, store.get());
    }

    /** Whether a link in the store has led to the pack of a directory's twin; see {@link StoreLinks#isOfATwin}. */
    public boolean isOfATwin(String pack, Manifest manifest, SourcePath directory, Attributes attributes)
            throws IOException {
        boolean isLinked =
                isInStore(pack) && !new PackPlaces(store).of(pathOf(directory)).contains(pack);
        return isLinked && StoreLinks.isOfATwin(manifest, source, attributes.inode(), attributes.device());
    }

    /** The absolute path of a directory of the source. */
    String pathOf(SourcePath directory) {
        return directory.isRoot() ? source.location() : LocalPaths.join(source.location(), directory.toString());
    }

    @MayRestart
    Reached reach(String path) throws IOException {
        if (LocalPaths.isWithin(path, source.location())) {
            return new Reached(source, SourcePath.of(LocalPaths.relative(path, source.location())));
        }
        String base = isInStore(path) ? store.orElseThrow() : "/";
        return new Reached(open(base), SourcePath.of(LocalPaths.relative(path, base)));
    }

    private PosixSource open(String path) throws IOException {
        PosixSource open = bases.get(path);
        if (open != null) {
            return open;
        }
        BlockingPolicy.UNBOUNDED.require();
        PosixSource opened = PosixSource.open(LocalPaths.real(path), source.metrics());
        opened.follow(new RootListener() {});
        PosixSource earlier = bases.putIfAbsent(path, opened);
        if (earlier != null || closed) {
            opened.close();
        }
        return earlier != null ? earlier : opened;
    }

    /**
     * The path of what may be a pack beside a directory of the source, or null if there is nothing. This costs one request,
     * unless the name is a symlink.
     */
    public @Nullable String beside(SourcePath directory) throws IOException {
        String path = PackNames.defaultPath(pathOf(directory));
        try {
            Reached place = reach(path);
            Source.Description found = source.describe(place.path, false);
            if (found != null && found.attributes().isSymlink()) {
                return follow(path, found.linkTarget().toString());
            }
            return found != null && found.attributes().isDirectory() ? path : null;
        } catch (ErrnoException e) {
            if (SourceErrors.isFault(e)) {
                throw e;
            }
            return null;
        }
    }

    /** A target in the mount itself is not resolved, because the daemon would wait for its own answer. */
    private @Nullable String follow(String link, String target) throws ErrnoException {
        String path =
                LocalPaths.lexical(target.startsWith("/") ? target : LocalPaths.join(LocalPaths.parent(link), target));
        if (LocalPaths.isWithin(path, source.location())) {
            return path;
        }
        return LocalPaths.isWithin(path, mountPoint) ? null : LocalPaths.real(path);
    }

    @Override
    public void close() {
        closed = true;
        bases.values().forEach(PosixSource::close);
    }
}
