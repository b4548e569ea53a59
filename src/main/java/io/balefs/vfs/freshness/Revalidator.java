package io.balefs.vfs.freshness;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackEntry;
import io.balefs.source.Source;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.SingleFlight;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.KernelTreeInvalidator;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.meta.StatResult;
import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Asks the source about one name or one directory, and records the answer in the {@link MetadataCache}. If the answer
 * shows that a file was edited in place, this class also invalidates the file's neighbours.
 *
 * <p>Any thread may call. The methods that ask the source wait without limit; {@link StallGuard} adds a limit where the
 * caller can do without the answer. Concurrent callers with the same question share one call.
 */
public final class Revalidator {
    private static final int EDITED_DIRECTORIES_TO_INVALIDATE_ALL = 3;
    private static final int MAX_ATTEMPTS = 3;

    /** The longest that an NFS client keeps attributes by default. */
    private static final long CLIENT_CACHE_NANOS = TimeUnit.SECONDS.toNanos(60);

    /** However short the TTL is, the source's path is walked no more often than this to see where it leads. */
    private static final long FOLLOW_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

    private final Source source;
    private final MetadataIndex index;
    private final ChangeLog changes;
    private final MetadataCache metadata;
    private final EarlyOpens earlyOpens;
    private final PackMismatches mismatches;
    private final KernelTreeInvalidator kernelTree;
    private final DirectorySampling sampling;
    private final NestedPackFinder nestedPacks;
    private final GroupChecks groupChecks;
    private final Freshness freshness;
    private final Clock clock;
    private final Warnings warnings;
    private final SingleFlight<CheckKey, Node> nameChecks = new SingleFlight<>();
    private final SingleFlight<CheckKey, Directory> directoryChecks = new SingleFlight<>();
    private final SingleFlight<CheckKey, Boolean> confirmations = new SingleFlight<>();

    /** When each version of a file was last seen on the source, by cache id. */
    private final Cache<Long, Long> checkedAtNanos;

    /** The directories in which edits have been found since whole trees were last invalidated. */
    @GuardedBy("this")
    private final Set<Directory> editedDirectories = new HashSet<>();

    private final LongAdder staleFiles = new LongAdder();
    private final AtomicLong refreshCount = new AtomicLong();
    private volatile long refreshedAtNanos = Directory.NEVER;
    private volatile long nextFollowAtNanos;

    /**
     * The key under which callers share a call. A call that began before the directory changed, or before a refresh,
     * has another key than the calls that begin afterwards, and so is not shared with them.
     *
     * @param subject a directory's cache id, or a {@link Location}
     */
    record CheckKey(Object subject, long changedSequence, long refreshCount) {}

    /** The sequence number and the times just before the source is asked. */
    public record Start(long sequence, long atNanos, long epochMillis) {
        private StatResult resultOf(Source.@Nullable Description found) {
            if (found == null) {
                return new StatResult(sequence, atNanos, null, Name.EMPTY, true);
            }
            boolean settled = epochMillis >= found.settlesAtEpochMillis();
            return new StatResult(sequence, atNanos, found.attributes(), found.linkTarget(), settled);
        }
    }

    public Revalidator(
            Source source,
            MetadataIndex index,
            ChangeLog changes,
            MetadataCache metadata,
            EarlyOpens earlyOpens,
            PackMismatches mismatches,
            KernelTreeInvalidator kernelTree,
            DirectorySampling sampling,
            NestedPackFinder nestedPacks,
            GroupChecks groupChecks,
            Freshness freshness,
            MemoryBudget.Share memory,
            Clock clock,
            Warnings warnings) {
        this.source = source;
        this.index = index;
        this.changes = changes;
        this.metadata = metadata;
        this.earlyOpens = earlyOpens;
        this.mismatches = mismatches;
        this.kernelTree = kernelTree;
        this.sampling = sampling;
        this.nestedPacks = nestedPacks;
        this.groupChecks = groupChecks;
        this.freshness = freshness;
        this.clock = clock;
        this.warnings = warnings;
        checkedAtNanos = memory.limit(Caffeine.newBuilder()
                .maximumSize(Tuning.CURRENT.rememberedChecks())
                .executor(Runnable::run)
                .build());
        nextFollowAtNanos = clock.nanos() + FOLLOW_INTERVAL_NANOS;
    }

    /** When this mount last saw the version on the source, or {@link Directory#NEVER}. */
    long checkedAtNanos(FileNode file) {
        Long at = checkedAtNanos.getIfPresent(file.cacheId());
        return at == null ? Directory.NEVER : at;
    }

    /** How many checks have found a file changed or gone while the cache still believed in it. */
    public long staleFiles() {
        return staleFiles.sum();
    }

    CheckKey keyOf(Directory directory) {
        return new CheckKey(directory.cacheId(), directory.record().changedSequence(), refreshCount.get());
    }

    CheckKey keyOf(Location location) {
        return new CheckKey(location, location.directory().record().changedSequence(), refreshCount.get());
    }

    /** After this call, no answer that was asked for earlier is given out, and none comes from the client's cache. */
    void beginRefresh() {
        refreshedAtNanos = clock.nanos();
        nextFollowAtNanos = 0;
        groupChecks.noteRefresh();
        refreshCount.incrementAndGet();
    }

    /** Checks a directory that is due, through the group if another member can confirm it. Returns the same directory. */
    @MayRestart
    Directory check(Directory directory) throws IOException {
        return mayAskGroup(directory) && confirmations.share(keyOf(directory), () -> confirm(directory))
                ? directory
                : checkOnSource(directory);
    }

    /** Only a directory whose TTL has merely run out, or that is used for the first time, is left to the group. */
    private boolean mayAskGroup(Directory directory) {
        return groupChecks.usesConfirmations()
                && !directory.isRoot()
                && !directory.hasLiveListing()
                && directory.record().settled()
                && !directory.isInDoubt()
                && (directory.checkedAtNanos() == Directory.NEVER
                        || directory.checkedSequence() >= directory.treeValidFrom());
    }

    private boolean confirm(Directory directory) throws IOException {
        long sequence = index.currentSequence();
        Attributes version = directory.attributes();
        long atNanos = groupChecks.confirm(directory.path(), version, directory.checkedAtNanos() == Directory.NEVER);
        if (atNanos == Directory.NEVER) {
            return false;
        }
        nestedPacks.beforeCheck(directory);
        metadata.observe(directory, new StatResult(sequence, atNanos, version, Name.EMPTY, true));
        return true;
    }

    /** Asks the server for a directory's own attributes, and returns the same directory. */
    @MayRestart
    public Directory checkOnSource(Directory directory) throws IOException {
        return directoryChecks.share(keyOf(directory), () -> {
            nestedPacks.beforeCheck(directory);
            long replacedAtNanos = directory.replacedAtNanos();
            DirectoryRecord before = directory.record();
            boolean wasRemoved = directory.isRemoved();
            metadata.observe(
                    directory,
                    directory.isRoot()
                            ? statRoot()
                            : statCurrent(directory.path(), freshness == Freshness.STRICT || followsRefresh()));
            if (!wasRemoved) {
                reportIfChanged(directory, before);
            }
            if (directory.replacedAtNanos() != replacedAtNanos) {
                kernelTree.dropAllInBackground(); // the source's path leads to another tree
            }
            return directory;
        });
    }

    /** A version that had not settled was never believed, so its successor is no news. */
    private void reportIfChanged(Directory directory, DirectoryRecord before) throws IOException {
        Directory parent = directory.parent();
        boolean changed = before.settled() && !before.attributes().sameVersion(directory.attributes());
        if (changed || directory.isRemoved()) {
            groupChecks.noteFound(directory.path(), directory.isRemoved() ? null : directory.attributes());
        }
        if (sampling.isEnabled() && parent != null && directory.isRemoved()) {
            // The parent has changed too, and until that is known, the pack would be believed about the name.
            sampling.noteRemoved(parent, directory);
            checkOnSource(parent);
        } else if (changed) {
            sampling.noteChanged(directory);
        }
    }

    /** Whether the client's cache may still hold answers from before the last refresh. */
    private boolean followsRefresh() {
        return refreshedAtNanos != Directory.NEVER && clock.nanos() - refreshedAtNanos < CLIENT_CACHE_NANOS;
    }

    /** The root is never recorded as removed, since no later lookup could find it again. */
    private StatResult statRoot() throws IOException {
        if (clock.nanos() >= nextFollowAtNanos) {
            nextFollowAtNanos = clock.nanos() + FOLLOW_INTERVAL_NANOS;
            source.followPath();
        }
        StatResult seen = stat(SourcePath.ROOT, true);
        if (seen.attributes() == null) {
            throw new ErrnoException(Errno.ESTALE);
        }
        return seen;
    }

    /**
     * Asks the source what a name leads to.
     *
     * @param live whether the name is expected to change. The answer then bypasses the client's caches, and a change is
     *     not taken as a sign that other files have been edited
     */
    @MayRestart
    public Node check(Directory directory, Name name, boolean live) throws IOException {
        return ask(new Location(directory, name), live, false);
    }

    /** As {@link #check(Directory, Name, boolean)}, for a lookup whose caller may be about to read the file. */
    @MayRestart
    Node checkForLookup(Directory directory, Name name, boolean live) throws IOException {
        return ask(new Location(directory, name), live, true);
    }

    /** Asks again if a refresh has begun meanwhile, because the answer may be from before the refresh. */
    private Node ask(Location location, boolean live, boolean forLookup) throws IOException {
        for (int attempt = 1; ; attempt++) {
            CheckKey key = keyOf(location);
            Node node = nameChecks.share(key, () -> askOnce(location, live, forLookup));
            if (key.refreshCount == refreshCount.get() || attempt == MAX_ATTEMPTS) {
                return node;
            }
        }
    }

    private Node askOnce(Location location, boolean live, boolean forLookup) throws IOException {
        Directory directory = location.directory();
        if (live) {
            source.expireCachedNames(directory.path());
        }
        Node believed = live ? null : metadata.known(directory, location.name());
        boolean needsServer = live || freshness == Freshness.STRICT || followsRefresh();
        Node node = forLookup && !live && believed == null ? confirmPackedDirectory(location) : null;
        if (node == null && forLookup) {
            node = askByOpening(location, believed, needsServer);
        }
        if (node == null) {
            // Going past the client's attribute cache can be a second request, which a name that is new does not need.
            StatResult seen = needsServer || metadata.hasHistory(directory, location.name())
                    ? statCurrent(location.path(), needsServer)
                    : stat(location.path(), false);
            node = record(location, believed, seen);
        }
        if (!live) {
            mismatches.compare(location, node);
        }
        return node;
    }

    /** Records a subdirectory as the pack has it, if a member of the group confirms that version. Otherwise returns null. */
    private @Nullable Node confirmPackedDirectory(Location location) throws IOException {
        long sequence = index.currentSequence();
        Attributes packed = groupChecks.usesConfirmations()
                ? metadata.packedSubdirectory(location.directory(), location.name())
                : null;
        long atNanos = packed == null ? Directory.NEVER : groupChecks.confirm(location.path(), packed, true);
        return atNanos == Directory.NEVER
                ? null
                : record(location, null, new StatResult(sequence, atNanos, packed, Name.EMPTY, true));
    }

    /**
     * If a read is likely to follow, gets the attributes from an open and leaves the open file with {@link EarlyOpens}.
     * Returns null if a stat has to answer.
     */
    private @Nullable Node askByOpening(Location location, @Nullable Node believed, boolean needsServer)
            throws IOException {
        Directory directory = location.directory();
        boolean expected = earlyOpens.expectsOpensIn(directory);
        earlyOpens.noteLookup(directory);
        if (!expected) {
            return null;
        }
        // Opening a device or a FIFO can have effects, so only a name that is known as a regular file is opened.
        Attributes last = metadata.lastKnownFile(directory, location.name());
        if (last != null ? !last.isRegular() : !metadata.wasListedAsRegular(directory, location.name())) {
            directory.lookupsWithoutListing().incrementAndGet();
            return null;
        }
        Start start = start();
        SourceFile file = source.openForLookup(location.path());
        if (file == null) {
            return null;
        }
        try {
            Attributes now = file.version(needsServer);
            if (!now.isRegular()) {
                return null;
            }
            // An unchanged small file's cached bytes are served for long, so the server has to confirm the version.
            if (!needsServer && last != null && last.sameVersion(now) && now.size() <= PackEntry.MAX_SMALL_BYTES) {
                now = file.version(true);
            }
            Node node = record(location, believed, start.resultOf(Source.Description.of(now)));
            if (node instanceof FileNode opened) {
                earlyOpens.keep(opened.cacheId(), file);
                file = null;
            }
            return node;
        } catch (ErrnoException e) {
            if (SourceErrors.isFaultOtherThanStale(e)) {
                throw e;
            }
            return null;
        } finally {
            if (file != null) {
                file.close();
            }
        }
    }

    /** Records the attributes that a read has found a file to have. {@code start} is from before the read's open. */
    @MayRestart
    public Node recordOpened(Location location, Start start, Attributes now) throws IOException {
        Node believed = metadata.known(location.directory(), location.name());
        return record(location, believed, start.resultOf(Source.Description.of(now)));
    }

    private Node record(Location location, @Nullable Node believed, StatResult seen) throws IOException {
        boolean edited = believed instanceof FileNode file && detectEdit(location, file, seen.attributes());
        Directory child =
                sampling.isEnabled() ? metadata.lastKnownDirectory(location.directory(), location.name()) : null;
        DirectoryRecord childBefore = child == null ? null : child.record();
        Node node = metadata.record(location.directory(), location.name(), seen, edited);
        if (child != null && childBefore != null) {
            reportIfChanged(child, childBefore);
        }
        if (node instanceof FileNode file) {
            checkedAtNanos.put(file.cacheId(), seen.atNanos());
        }
        return node;
    }

    /**
     * Returns whether a small file has changed without its directory showing it. If so, its neighbours may have too,
     * and {@code auto} freshness could serve those unchecked. So the directory's entries are invalidated, and after
     * edits in several directories, the whole tree.
     */
    private boolean detectEdit(Location location, FileNode believed, @Nullable Attributes now) throws IOException {
        if (!believed.isSettled()
                || changes.outdates(believed.attributes())
                || (now != null && believed.attributes().sameVersion(now))) {
            return false;
        }
        staleFiles.increment();
        groupChecks.noteFound(location.path(), now);
        if (!freshness.hasOptionalChecks() || believed.isLarge() || believed.wasEdited()) {
            return false;
        }
        Directory directory = location.directory();
        checkOnSource(directory);
        if (now == null || directory.isRemoved() || metadata.known(directory, location.name()) == null) {
            return false; // the file was removed, or the directory shows a change that explains the new version
        }
        directory.invalidateEntries();
        sampling.noteOutdated(directory);
        List<Directory> trees = countEditedDirectory(directory);
        for (Directory tree : trees) {
            tree.invalidateTree();
        }
        if (!trees.isEmpty()) {
            warnings.warn(
                    "source_edited",
                    "files in several directories were edited in place; checking every file once before it is served."
                            + " If the source is packed, run balefs pack again");
        }
        return true;
    }

    /**
     * Returns the trees to invalidate if edits have now been found in enough directories. A tree with a nested pack is a
     * dataset of its own, so edits in it say nothing about its neighbours.
     */
    private synchronized List<Directory> countEditedDirectory(Directory directory) {
        editedDirectories.add(directory);
        if (editedDirectories.size() < EDITED_DIRECTORIES_TO_INVALIDATE_ALL) {
            return List.of();
        }
        List<Directory> trees =
                editedDirectories.stream().map(metadata::topOfPack).distinct().toList();
        editedDirectories.clear();
        return trees;
    }

    public Start start() {
        return new Start(index.currentSequence(), clock.nanos(), clock.epochMillis());
    }

    /** Asks the server. With {@code ownRequest}, the answer to a request that was already under way will not do. */
    private StatResult statCurrent(SourcePath path, boolean ownRequest) throws IOException {
        Start start = start();
        return start.resultOf(ownRequest ? source.describe(path, true) : source.describeCurrent(path));
    }

    private StatResult stat(SourcePath path, boolean sync) throws IOException {
        Start start = start();
        return start.resultOf(source.describe(path, sync));
    }
}
