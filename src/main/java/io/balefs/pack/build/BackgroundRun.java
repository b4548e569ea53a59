package io.balefs.pack.build;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.pack.work.OrderedExecutor;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import java.io.IOException;
import java.util.LongSummaryStatistics;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** What one run of the packer has in addition when it works for a {@link BackgroundHost}. Any thread may call. */
final class BackgroundRun {
    private static final int THREADS = 4;

    /** Members that are read but not yet stored are lost when the run stops, so few may wait. */
    private static final int BACKLOG = 32;

    private static final int SAMPLED_LEAVES = 64;
    private static final int INDEX_BYTES_PER_ENTRY = 160;
    private static final int RECHECKED_DIRECTORIES = 1024;

    private final BackgroundHost host;
    private final PosixSource source;
    private final PackPermissions permissions;
    private final String series;
    private final Checkpoints checkpoints;
    private final ListingLog listings;

    /** The answers of {@link #hasBecomeRestricted}. Members come in the order of their directories, so few are needed. */
    private final Cache<SourcePath, Boolean> rechecked = Caffeine.newBuilder()
            .maximumSize(RECHECKED_DIRECTORIES)
            .executor(Runnable::run)
            .build();

    BackgroundRun(
            BackgroundHost host,
            PosixSource source,
            WorkDirectory work,
            @Nullable Manifest base,
            ScratchDb scratch,
            Clock clock)
            throws IOException {
        this.host = host;
        this.source = source;
        permissions = work.permissions();
        // Work is not trusted once another packer has published, or another directory has taken the source's place.
        series = "background " + host.seriesStartedAtMillis() + " " + PackNames.generationId(base) + " "
                + source.rootAsOpened().inode();
        checkpoints = new Checkpoints(host, clock);
        listings = ListingLog.open(work, scratch, series);
        work.backdate(host.seriesStartedAtMillis());
    }

    /** The pool for a packer's requests, which is smaller in the background. */
    static OrderedExecutor executorFor(@Nullable BackgroundRun background) {
        return background == null ? OrderedExecutor.start() : OrderedExecutor.start(THREADS, BACKLOG);
    }

    BackgroundHost host() {
        return host;
    }

    /** The job that this run's logs are marked with, and whose earlier logs this run trusts. */
    String series() {
        return series;
    }

    Checkpoints checkpoints() {
        return checkpoints;
    }

    ListingLog listings() {
        return listings;
    }

    /** The node's copy of a small file, or null. */
    byte @Nullable [] cachedBytes(SourcePath path, Attributes version) {
        // A mount reads with O_DIRECT, which has been seen to return garbage for the holes of a sparse file.
        boolean mayHaveHoles = version.size() - 512 * version.blocks() >= NativeBuffer.PAGE_BYTES;
        return version.size() == 0 || mayHaveHoles ? null : host.cachedBytes(path, version);
    }

    /**
     * Whether a directory, or one above it, has been closed to some of the pack's audience since an earlier run listed it.
     * What has been written there since then must not go into the pack.
     */
    boolean hasBecomeRestricted(@Nullable SourcePath directory) throws IOException {
        if (directory == null || directory.isRoot()) {
            return false;
        }
        Boolean restricted = rechecked.getIfPresent(directory);
        if (restricted == null) {
            restricted = hasBecomeRestricted(directory.parent()) || isRestrictedSinceListing(directory);
            rechecked.put(directory, restricted);
        }
        return restricted;
    }

    private boolean isRestrictedSinceListing(SourcePath directory) throws IOException {
        ListingLog.Listing earlier = listings.find(directory);
        if (earlier == null) {
            return false;
        }
        Attributes now = source.stat(directory, true);
        if (earlier.settled() && now.sameVersion(earlier.attributes())) {
            return false;
        }
        try (SourceFile opened = source.open(directory)) {
            return permissions.access(now, opened) == PackPermissions.Access.RESTRICTED;
        }
    }

    /** Tells the host how much is left to write. Listings give no sizes, so a random sample of the leaves stands for all. */
    void announceSize(MemberTable members, PreviousPack previous, PackProgress progress, long maxFileBytes)
            throws IOException {
        long leaves = progress.found();
        LongSummaryStatistics sample = new LongSummaryStatistics();
        members.forEach(member -> {
            if (member instanceof Member.Leaf leaf
                    && ThreadLocalRandom.current().nextLong(leaves) < SAMPLED_LEAVES
                    && !host.isStopping()) {
                sample.accept(bytesToWrite(leaf, previous.find(leaf.path()), maxFileBytes));
            }
        });
        long entries = leaves + 2 * progress.directories();
        host.beforeCopying(
                entries,
                (long) (sample.getAverage() * (double) leaves)
                        + ChecksumWriter.bytesInTar(0) * progress.directories()
                        + INDEX_BYTES_PER_ENTRY * entries);
    }

    private long bytesToWrite(Member.Leaf leaf, PreviousPack.@Nullable Known known, long maxFileBytes)
            throws IOException {
        if (known != null && known.isCheckedFor(leaf)) {
            return 0;
        }
        try {
            Attributes now = source.stat(leaf.path(), false);
            boolean isKept = known != null && known.entry().attributes().sameVersion(now);
            return isKept || now.size() > maxFileBytes ? 0 : ChecksumWriter.bytesInTar(now.size());
        } catch (ErrnoException e) {
            return 0; // MemberLoader meets the same error, and deals with it
        }
    }
}
