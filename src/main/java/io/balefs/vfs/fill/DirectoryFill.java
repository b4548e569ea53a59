package io.balefs.vfs.fill;

import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import io.balefs.sys.NativeBuffer;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.api.ServedFiles;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.PackLayer;
import io.balefs.vfs.packs.MountedPack;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;

/**
 * One stretch of filling a directory, on one thread, with a helper that has entered the directory. The helper lists the
 * directory, which gives the kernel the names. Then, for one group of files after another, the daemon reads the group from
 * local disk and verifies it, and the helper gets the pages into the kernel.
 *
 * <p>The helper first reads a few files of a group. Those reads reach the daemon only if the kernel lacks the pages, which
 * shows whether the group needs filling at all. The other files are then stored or, on older kernels, read as well.
 */
final class DirectoryFill {
    private static final int FILES_PER_TRIAL_READ = 32;

    /** After this many groups in a row that the kernel had cached already, a directory is left alone for a while. */
    private static final int MAX_CACHED_GROUPS_IN_A_ROW = 2;

    private final Shared shared;
    private final ReadingJob job;
    private final MountedPack pack;
    private final Directory directory;
    private final FillProgress progress;
    private final FillHelper helper;
    private final boolean dropsStagedPages;
    private int cachedGroupsInARow;

    /** What all the fills of a mount share. */
    record Shared(
            FreshnessPolicy freshnessPolicy,
            Invalidations invalidations,
            PrefetchScheduler.Queue queue,
            BufferedFiles bufferedFiles,
            StagedPages stagedPages,
            LongAdder filledFiles,
            ServedFiles servedFiles) {}

    DirectoryFill(
            Shared shared,
            ReadingJob job,
            MountedPack pack,
            Directory directory,
            FillProgress progress,
            FillHelper helper,
            boolean dropsStagedPages) {
        this.shared = shared;
        this.job = job;
        this.pack = pack;
        this.directory = directory;
        this.progress = progress;
        this.helper = helper;
        this.dropsStagedPages = dropsStagedPages;
    }

    void run(ShardOrder order) throws IOException {
        for (ShardOrder.Group group; (group = order.from(progress.nextGroup)) != null; ) {
            // Once the pack is not trusted for a directory, each of the helper's lookups would go to the source.
            if (cachedGroupsInARow == MAX_CACHED_GROUPS_IN_A_ROW
                    || directory.hasLiveListing()
                    || !PackLayer.isTrusted(pack, directory)) {
                progress.postpone();
                return;
            }
            if (!mayGoOn() || !fill(group)) {
                // A few more reads renew the budget for staging, but they make no room in a full cache.
                if (pack.hasRoomToStage()) {
                    progress.pause();
                } else {
                    progress.postpone();
                }
                return;
            }
            progress.nextGroup = group.number() + 1;
        }
        progress.finish(cachedGroupsInARow == 0);
    }

    private boolean mayGoOn() {
        return job.isReading() && !shared.queue.isClosed();
    }

    /** Returns false if the group's turn has to come again. */
    private boolean fill(ShardOrder.Group group) throws IOException {
        long start = Long.MAX_VALUE;
        long end = 0;
        for (PackIndex.Found file : group.files()) {
            start = Math.min(start, file.entry().offset());
            end = Math.max(
                    end, file.entry().offset() + file.entry().attributes().size());
        }
        start -= start % NativeBuffer.PAGE_BYTES; // lets the disk be read without a copy
        int length = (int) (end - start);
        if (!pack.readStaged(group.shard(), start, helper.buffer(), length) || !list()) {
            return false;
        }
        List<FillHelper.BufferedFile> files = verifiedFiles(group, start);
        int trials = (files.size() + FILES_PER_TRIAL_READ - 1) / FILES_PER_TRIAL_READ;
        int missing = read(files.subList(0, trials));
        cachedGroupsInARow = 4 * missing <= trials ? cachedGroupsInARow + 1 : 0;
        List<FillHelper.BufferedFile> rest = cachedGroupsInARow > 0 ? List.of() : files.subList(trials, files.size());
        int filled = job.mount.canStore() ? helper.store(rest, job.mount.device()) : read(rest);
        shared.filledFiles.add((long) missing + filled);
        files.subList(0, trials + rest.size()).forEach(file -> shared.servedFiles.add(file.cacheId()));
        if (dropsStagedPages) {
            shared.stagedPages.dropSoon(pack, group.shard(), start, length);
        }
        return true;
    }

    /** A damaged file is left to its reader, who repairs the cache or goes to the source. */
    private List<FillHelper.BufferedFile> verifiedFiles(ShardOrder.Group group, long start) {
        List<FillHelper.BufferedFile> verified = new ArrayList<>();
        for (PackIndex.Found file : group.files()) {
            PackEntry entry = file.entry();
            int at = (int) (entry.offset() - start);
            int size = (int) entry.attributes().size();
            if (helper.buffer().crc32c(at, size) == entry.checksum()
                    && !shared.freshnessPolicy.isLive(directory, entry.name())) {
                verified.add(new FillHelper.BufferedFile(pack.cacheIdOf(file), entry.name(), at, size));
            }
        }
        return verified;
    }

    /** Has the helper read files, and returns how many of them the kernel lacked. */
    private int read(List<FillHelper.BufferedFile> files) throws IOException {
        try (BufferedFiles.Batch batch = shared.bufferedFiles.newBatch(helper.buffer())) {
            files.forEach(file -> batch.add(file.cacheId(), file.at(), file.size()));
            helper.read(files);
            return batch.startedFiles();
        }
    }

    /** Gives the kernel the directory's names, once. Returns false if the job has stopped reading meanwhile. */
    private boolean list() throws IOException {
        if (!progress.listed) {
            // A listing that the kernel has cached would be served without creating any name (fuse_readdir_cached).
            shared.invalidations.dropListing(directory.cacheId());
            while (helper.listSome()) {
                if (!mayGoOn()) {
                    return false;
                }
            }
            progress.listed = true;
        }
        return true;
    }
}
