package io.balefs.pack;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.apache.commons.io.function.IOFunction;
import org.jspecify.annotations.Nullable;

/**
 * Finds the symlinks that lead out of a source, as those of a Hugging Face snapshot or a DVC checkout do. The kernel
 * follows such a link to the raw path, so a mount does nothing for the file unless the link's destination is mounted
 * too. {@link LinkDestinations} has the rules that reduce the destinations to a few directories.
 *
 * <p>Most callers want {@link #of} or {@link #follow}. An instance adds up the links that it is given, which is how the
 * packer counts them all. Any number of threads may add at once.
 */
public final class OutsideLinks {
    /** The most directories that {@link #follow} returns. */
    public static final int MAX_FOLLOWED = 16;

    private static final Duration LOOK_TIME = Duration.ofSeconds(5);

    private final String location;
    private final LinkResolver resolver;

    @GuardedBy("this")
    private final LinkDestinations destinations;

    @GuardedBy("this")
    private long count;

    @GuardedBy("this")
    private boolean complete = true;

    public OutsideLinks(PosixSource source) throws IOException {
        location = source.location();
        resolver = new LinkResolver(source);
        Set<String> mountPoints = MountEntry.all().stream()
                .filter(mount -> !mount.isBalefs())
                .map(MountEntry::mountPoint)
                .collect(Collectors.toSet());
        destinations = new LinkDestinations(location, mountPoints::contains, OutsideLinks::hasSubdirectories);
    }

    /**
     * The links of a source, at a cost that a thousand nodes can pay at once. The answer is what the packer recorded,
     * which costs one request for each directory in it. Without a record that fits, the answer is a {@link #look}.
     *
     * @param manifest of the source's pack, which the caller must trust; null if there is none. The pack of a parent
     *     directory may be given, and is passed over
     */
    public static LinkSummary of(PosixSource source, @Nullable Manifest manifest) throws IOException {
        LinkSummary recorded = manifest == null ? null : manifest.outsideLinksOf(source.location());
        return recorded != null && recorded.paths().stream().allMatch(OutsideLinks::isStillUsable)
                ? recorded
                : look(source, Clock.SYSTEM);
    }

    private static boolean isStillUsable(String directory) {
        try {
            return !LinkDestinations.isSystem(directory)
                    && LocalPaths.real(directory + "/.").equals(directory);
        } catch (ErrnoException e) {
            return false;
        }
    }

    /**
     * Examines up to {@value LinkSample#MAX_LINKS} links among the first {@value LinkSample#MAX_NAMES_PER_DIRECTORY}
     * names of {@value LinkSample#MAX_DIRECTORIES} directories, for about five seconds at most. The result says whether
     * those were all.
     */
    public static LinkSummary look(PosixSource source, Clock clock) throws IOException {
        OutsideLinks links = new OutsideLinks(source);
        long deadline = clock.nanos() + LOOK_TIME.toNanos();
        boolean sawAll = LinkSample.visit(source, () -> clock.nanos() < deadline, links::add);
        LinkSummary found = links.summary();
        return new LinkSummary(found.count(), found.directories(), found.complete() && sawAll);
    }

    /**
     * The directories that the sources' links lead to, and those that the links of these directories lead to in turn,
     * as when a link names a Hugging Face snapshot. The result is sorted, has at most {@value #MAX_FOLLOWED} real
     * paths, and has none that is inside another or inside a source. One of them may contain a source.
     *
     * @param sources real paths
     * @param linksOf gives the links of a directory, usually by opening it and calling {@link #of}
     */
    public static List<String> follow(List<String> sources, IOFunction<String, LinkSummary> linksOf)
            throws IOException {
        SortedSet<String> followed = new TreeSet<>();
        Deque<String> waiting = new ArrayDeque<>(sources);
        int room = MAX_FOLLOWED;
        while (!waiting.isEmpty() && room > 0) {
            for (String directory : linksOf.apply(waiting.remove()).paths()) {
                if (room > 0
                        && sources.stream().noneMatch(source -> LocalPaths.isWithin(directory, source))
                        && followed.stream().noneMatch(known -> LocalPaths.isWithin(directory, known))) {
                    followed.removeIf(known -> LocalPaths.isWithin(known, directory));
                    waiting.removeIf(known -> LocalPaths.isWithin(known, directory) && !sources.contains(known));
                    followed.add(directory);
                    waiting.add(directory);
                    room--;
                }
            }
        }
        return List.copyOf(followed);
    }

    /** Follows one of the source's links. A link that leads nowhere is not counted. */
    public void add(SourcePath link, Name target) throws IOException {
        try {
            LinkResolver.End end = resolver.resolve(link, target);
            if (end != null && !LocalPaths.isWithin(end.path(), location)) {
                synchronized (this) {
                    count++;
                    destinations.add(end);
                }
            }
        } catch (ErrnoException e) {
            // Another filesystem's failure is no reason to fail a pack or a job.
            synchronized (this) {
                complete = false;
            }
        }
    }

    public synchronized LinkSummary summary() {
        return new LinkSummary(count, destinations.choose(), complete);
    }

    private static boolean hasSubdirectories(String directory) {
        try {
            return LinkSample.Start.of(Fd.CWD, Name.of(directory)).entries().stream()
                    .anyMatch(entry -> entry.type() == Attributes.DIRECTORY);
        } catch (ErrnoException e) {
            return true; // which keeps the directory from being joined with its siblings
        }
    }
}
