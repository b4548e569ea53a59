package io.balefs.pack;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Finds where a source's symlinks end, as realpath(3) would, with two differences. The directories on the way are
 * remembered, so a link usually costs one {@code stat}. And paths in the source are reached through the source's
 * descriptor, because a mount may cover the source. Any number of threads may call at once.
 */
final class LinkResolver {
    /** The kernel's MAXSYMLINKS. */
    private static final int MAX_HOPS = 40;

    private static final int REMEMBERED_PATHS = 10_000;

    private final PosixSource source;
    private final Cache<String, Step> onTheWay = Caffeine.newBuilder()
            .maximumSize(REMEMBERED_PATHS)
            .executor(Runnable::run)
            .build();

    /** The real path at which a chain of links ends. */
    record End(String path, boolean isDirectory) {}

    /** What is at a path. {@code target} is null unless that is a symlink. */
    private record Step(boolean isDirectory, @Nullable String target) {}

    LinkResolver(PosixSource source) {
        this.source = source;
    }

    /** Returns null for a link that is broken, that loops, or that this user may not follow. */
    @Nullable
    End resolve(SourcePath link, Name target) throws IOException {
        try {
            return walk(LocalPaths.parent(LocalPaths.join(source.location(), link.toString())), target.toString());
        } catch (ErrnoException e) {
            if (e.isAbsent() || e.isDenied() || e.is(Errno.ELOOP) || e.is(Errno.ENAMETOOLONG)) {
                return null;
            }
            throw e;
        }
    }

    private End walk(String directory, String target) throws IOException {
        End reached = new End(target.startsWith("/") ? "/" : directory, true);
        Deque<String> names = new ArrayDeque<>(ByteStrings.split(target, '/'));
        int hops = 1;
        while (!names.isEmpty()) {
            String name = names.remove();
            if (!reached.isDirectory()) {
                throw new ErrnoException(Errno.ENOTDIR);
            } else if (name.equals("..")) {
                reached = new End(LocalPaths.parent(reached.path()), true);
            } else if (!name.equals(".")) {
                String path = LocalPaths.join(reached.path(), name);
                Step step = names.isEmpty() ? examine(path) : remembered(path);
                if (step.target() == null) {
                    reached = new End(path, step.isDirectory());
                } else if (++hops > MAX_HOPS) {
                    throw new ErrnoException(Errno.ELOOP);
                } else {
                    List<String> further = ByteStrings.split(step.target(), '/');
                    for (int i = further.size() - 1; i >= 0; i--) {
                        names.addFirst(further.get(i));
                    }
                    reached = step.target().startsWith("/") ? new End("/", true) : reached;
                }
            }
        }
        return reached;
    }

    private Step remembered(String path) throws IOException {
        Step step = onTheWay.getIfPresent(path);
        if (step == null) {
            step = examine(path);
            onTheWay.put(path, step);
        }
        return step;
    }

    private Step examine(String path) throws IOException {
        if (LocalPaths.isWithin(source.location(), path)) {
            return new Step(true, null); // the source's location is a real path
        }
        if (LocalPaths.isWithin(path, source.location())) {
            SourcePath inside = SourcePath.of(LocalPaths.relative(path, source.location()));
            Attributes found = source.stat(inside, false);
            return new Step(
                    found.isDirectory(), found.isSymlink() ? ByteStrings.decode(source.readlink(inside)) : null);
        }
        Name name = Name.of(path);
        Attributes found =
                source.call(Call.STAT, path, Credentials.OWN, () -> Fd.CWD.stat(name, Fd.NOFOLLOW | Fd.DONT_SYNC, 0));
        return new Step(
                found.isDirectory(),
                found.isSymlink()
                        ? ByteStrings.decode(
                                source.call(Call.READLINK, path, Credentials.OWN, () -> Fd.CWD.readlink(name)))
                        : null);
    }
}
