package io.balefs.vfs.freshness;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackEntry;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.SingleFlight;
import io.balefs.util.Warnings;
import io.balefs.vfs.Freshness;
import io.balefs.vfs.Layers;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.MetadataCache.StatResult;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;
import java.io.IOException;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** Asks the source about one name, records the answer, and draws the consequences of an edit. */
public final class Revalidator {
    private static final int REMEMBERED_CHECKS = 200_000;
    private static final int EDITED_DIRECTORIES_TO_DISTRUST_ALL = 3;
    private static final int MAX_ATTEMPTS = 3;

    /** The longest that an NFS client keeps attributes by default. */
    private static final long CLIENT_CACHE_NANOS = TimeUnit.SECONDS.toNanos(60);

    /** However short the TTL is, the source's path is walked no more often than this to see where it leads. */
    private static final long FOLLOW_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

    private final Layers layers;
    private final PosixSource source;
    private final MetadataIndex index;
    private final MetadataCache metadata;
    private final PackMismatches mismatches;
    private final Freshness freshness;
    private final Runnable onNewRoot;
    private final Clock clock;
    private final Warnings warnings;
    private final SingleFlight<Question, Node> names = new SingleFlight<>();
    private final SingleFlight<Question, Directory> directories = new SingleFlight<>();
    private final Cache<Long, Long> checkedAtNanos = Caffeine.newBuilder()
            .maximumSize(REMEMBERED_CHECKS)
            .executor(Runnable::run)
            .build();
    private final Set<Long> editedDirectories = new HashSet<>();
    private final LongAdder staleFiles = new LongAdder();
    private final AtomicLong refreshes = new AtomicLong();
    private volatile long refreshedAtNanos = Directory.NEVER;
    private volatile long followAtNanos;

    /**
     * Callers with equal questions share one call. A call that began before the directory changed, or before a refresh,
     * is not shared with those who ask afterwards.
     */
    record Question(Object subject, long changed, long refreshes) {}

    /** {@code onNewRoot} runs when another directory is found in the place of the source's root. */
    public Revalidator(
            Layers layers,
            Freshness freshness,
            LookupCounters counters,
            Runnable onNewRoot,
            Clock clock,
            Warnings warnings) {
        this.onNewRoot = onNewRoot;
        this.layers = layers;
        this.source = layers.source();
        this.index = layers.index();
        this.metadata = layers.metadata();
        this.mismatches = new PackMismatches(layers, counters, warnings);
        this.freshness = freshness;
        this.clock = clock;
        this.warnings = warnings;
        followAtNanos = clock.nanos() + FOLLOW_INTERVAL_NANOS;
    }

    /** When this mount last saw the version on the source, or {@link Directory#NEVER}. */
    long checkedAtNanos(FileNode file) {
        Long at = checkedAtNanos.getIfPresent(file.id());
        return at == null ? Directory.NEVER : at;
    }

    public long staleFiles() {
        return staleFiles.sum();
    }

    Question question(Directory directory) {
        return new Question(directory.id, directory.record.changedSequence(), refreshes.get());
    }

    Question question(Location location) {
        return new Question(location, location.directory().record.changedSequence(), refreshes.get());
    }

    /** From now on, no answer that was asked for earlier is given out, and none comes from the client's cache. */
    void beginRefresh() {
        refreshedAtNanos = clock.nanos();
        followAtNanos = 0;
        refreshes.incrementAndGet();
    }

    public Directory check(Directory directory) throws IOException {
        return directories.share(question(directory), () -> {
            long replacedAtNanos = metadata.rootReplacedAtNanos();
            metadata.observe(directory, directory.parent == null ? lookAtRoot() : look(directory.path, true));
            if (directory.parent == null && metadata.rootReplacedAtNanos() != replacedAtNanos) {
                onNewRoot.run();
            }
            return directory;
        });
    }

    /** The root is never recorded as gone, since no later lookup could find it again. */
    private StatResult lookAtRoot() throws IOException {
        if (!source.isGone() && clock.nanos() >= followAtNanos) {
            followAtNanos = clock.nanos() + FOLLOW_INTERVAL_NANOS;
            source.followPath();
        }
        StatResult seen = look(SourcePath.ROOT, true);
        if (seen.attributes() == null) {
            throw new ErrnoException(Errno.ESTALE);
        }
        return seen;
    }

    /** {@code live} says that the name is expected to change. */
    public Node check(Directory directory, Name name, boolean live) throws IOException {
        return ask(new Location(directory, name), live, false);
    }

    /** As {@link #check(Directory, Name, boolean)}, for a lookup whose caller may be about to read the file. */
    Node lookUp(Directory directory, Name name, boolean live) throws IOException {
        return ask(new Location(directory, name), live, true);
    }

    private Node ask(Location location, boolean live, boolean forLookup) throws IOException {
        for (int attempt = 1; ; attempt++) {
            Question question = question(location);
            Node node = names.share(question, () -> askOnce(location, live, forLookup));
            if (question.refreshes == refreshes.get() || attempt == MAX_ATTEMPTS) {
                return node;
            }
        }
    }

    private Node askOnce(Location location, boolean live, boolean forLookup) throws IOException {
        Directory directory = location.directory();
        if (live && !source.isGone() && source.isNfs()) {
            // The client keeps a name, or a miss, until it has seen the directory change (nfs_check_verifier).
            look(directory.path, true);
        }
        Node believed = live ? null : metadata.known(directory, location.name());
        boolean exact = live
                || freshness == Freshness.STRICT
                || (refreshedAtNanos != Directory.NEVER && clock.nanos() - refreshedAtNanos < CLIENT_CACHE_NANOS);
        Node node = forLookup && !source.isGone() ? byOpening(location, believed, exact) : null;
        if (node == null) {
            // Going past the client's attribute cache is a second request, which a first sight does not need.
            boolean sync = exact || metadata.hasHistory(directory, location.name());
            node = record(location, believed, look(location.path(), sync));
        }
        if (!live) {
            mismatches.compare(location, node);
        }
        return node;
    }

    /** Gets the attributes from an open if a read is likely to follow, and keeps the file for that. Otherwise null. */
    private @Nullable Node byOpening(Location location, @Nullable Node believed, boolean exact) throws IOException {
        Directory directory = location.directory();
        EarlyOpens opens = layers.earlyOpens();
        boolean expected = opens.expectsOpensIn(directory);
        opens.noteLookup(directory);
        if (!expected) {
            return null;
        }
        // Opening a device or a FIFO can have effects, so only a name that is known as a regular file is opened.
        Attributes last = metadata.lastKnownFile(directory, location.name());
        if (last != null ? !last.isRegular() : metadata.listedType(directory, location.name()) != Attributes.REGULAR) {
            directory.questionsAListingAnswers.incrementAndGet();
            return null;
        }
        Start start = start();
        SourceFile file = null;
        try {
            file = source.openUncached(location.path());
            Attributes now = file.version(exact);
            if (!now.isRegular()) {
                return null;
            }
            // An unchanged small file's cached bytes are served for long, so the server has to vouch for them.
            boolean confirm =
                    !exact && last != null && last.sameVersion(now) && now.size() <= PackEntry.MAX_SMALL_BYTES;
            Node node = record(location, believed, start.sighting(confirm ? file.version(true) : now, Fd.SELF));
            if (node instanceof FileNode opened) {
                opens.keep(opened.id(), file);
                file = null;
            }
            return node;
        } catch (ErrnoException e) {
            if (SourceErrors.isFault(e) && !e.is(Errno.ESTALE)) {
                throw e;
            }
            return null; // a stat can answer for a file that is missing or may not be read
        } finally {
            if (file != null) {
                file.close();
            }
        }
    }

    /** Records the attributes that a read has found a name's file to have. {@code start} is from before its open. */
    public Node recordOpened(Location location, Start start, Attributes now) throws IOException {
        return record(location, metadata.known(location.directory(), location.name()), start.sighting(now, Fd.SELF));
    }

    private Node record(Location location, @Nullable Node believed, StatResult seen) throws IOException {
        boolean edited = believed instanceof FileNode file && isEdit(location, file, seen.attributes());
        Node node = metadata.record(location.directory(), location.name(), seen, edited);
        if (node instanceof FileNode file) {
            checkedAtNanos.put(file.id(), seen.atNanos());
        }
        return node;
    }

    /** Whether a file has changed without its directory showing it. If so, its neighbours may have too. */
    private boolean isEdit(Location location, FileNode believed, @Nullable Attributes now) throws IOException {
        if (!believed.isSettled()
                || layers.changes().outdates(believed.attributes())
                || (now != null && believed.attributes().sameVersion(now))) {
            return false;
        }
        staleFiles.increment();
        if (freshness != Freshness.AUTO || believed.isLarge() || believed.wasEdited()) {
            return false;
        }
        Directory directory = location.directory();
        check(directory);
        if (now == null || directory.gone || metadata.known(directory, location.name()) == null) {
            return false;
        }
        metadata.invalidate(directory, false);
        if (isOneTooMany(directory)) {
            metadata.invalidate(metadata.root(), true);
            warnings.warn(
                    "source_edited",
                    "files in several directories were edited in place; checking every file once before it is served."
                            + " If the source is packed, run balefs pack again");
        }
        return true;
    }

    private synchronized boolean isOneTooMany(Directory directory) {
        editedDirectories.add(directory.id);
        if (editedDirectories.size() < EDITED_DIRECTORIES_TO_DISTRUST_ALL) {
            return false;
        }
        editedDirectories.clear();
        return true;
    }

    /** The stamp and the times just before the source is asked. */
    public record Start(long stamp, long atNanos, long epochMillis) {
        StatResult sighting(@Nullable Attributes attributes, Name target) {
            boolean settled = attributes == null || epochMillis >= attributes.settlesAtEpochMillis();
            return new StatResult(stamp, atNanos, attributes, target, settled);
        }
    }

    public Start start() {
        return new Start(index.currentSequence(), clock.nanos(), clock.epochMillis());
    }

    private StatResult look(SourcePath path, boolean sync) throws IOException {
        Start start = start();
        if (source.isGone()) {
            MountedPack pack = layers.packs().current();
            if (pack == null) {
                throw new ErrnoException(Errno.EIO);
            }
            return pack.look(path, start.stamp, start.atNanos);
        }
        try {
            Attributes attributes = source.stat(path, sync);
            return start.sighting(attributes, attributes.isSymlink() ? new Name(source.readlink(path)) : Fd.SELF);
        } catch (ErrnoException e) {
            if (e.isAbsent()) {
                return start.sighting(null, Fd.SELF);
            }
            throw e;
        }
    }
}
