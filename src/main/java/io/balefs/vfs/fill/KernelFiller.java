package io.balefs.vfs.fill;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MemoryBudget;
import io.balefs.util.NeverRestarts;
import io.balefs.util.ProcessLimits;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.api.ServedFiles;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.freshness.JobActivity;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.read.FileLocator;
import java.io.IOException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Decides which packed directories are put into the kernel's cache ahead of a job, and has helpers put them there.
 *
 * <p>A directory is filled once a job has had to ask the daemon for one in 64 of its files, if what the mount shows of the
 * pack fits in free memory; see {@link FillSizes}. A job that reads a few files, or only some directories, therefore fills nothing else. {@link DirectoryFill}
 * does the work.
 *
 * <p>Only staged data is filled. A chunk that is not staged yet is paid for from the same budget as other staging, which
 * the helpers' reads do not add to. Filling pauses when that budget is empty or the job stops reading, and the job's next
 * reads in the directory resume it. Any thread may call. The filling runs as tasks of the {@link PrefetchScheduler}.
 */
public final class KernelFiller implements AutoCloseable {
    /** The result of {@link #serve} for a file that is not being filled. */
    public static final int NOT_BUFFERED = BufferedFiles.ABSENT;

    private static final int FILES_PER_READ = 64;
    private static final int MIN_FILES = 32;

    private static final int READS_PER_STEP = FillProgress.READS_PER_STEP;
    private static final int COUNTER_SLOTS = 1 << 16;

    /** Every pack numbers its directories from 0, so this prime keeps their counters apart. */
    private static final int SLOTS_BETWEEN_PACKS = 40_507;

    /** A limit on threads and processes is the job's too, so there is one helper for this many that the limit allows. */
    private static final int THREADS_PER_HELPER = 256;

    /** For how long nothing is filled after a failure, or after the pack was found not to fit. */
    private static final long PAUSE_NANOS = TimeUnit.SECONDS.toNanos(30);

    private final FileLocator locator;
    private final JobActivity activity;
    private final DirectoryFill.Shared shared;
    private final IntSupplier mountCount;
    private final int maxHelpers;
    private final PrefetchScheduler.Queue queue;
    private final StagedPages stagedPages;
    private final BufferedFiles bufferedFiles = new BufferedFiles();
    private final FillSizes sizes = new FillSizes();
    private final FillHelpers helpers = new FillHelpers();
    private final Semaphore namesInMemory = new Semaphore(Tuning.CURRENT.namesBeingFilled());
    private final Warnings warnings;
    private final LongAdder filledFiles = new LongAdder();

    /** Each slot holds a directory's number times {@link #READS_PER_STEP}, plus a count of reads. Updates may be lost. */
    private final AtomicLongArray counters = new AtomicLongArray(COUNTER_SLOTS);

    private final Cache<DirectoryKey, FillProgress> progressByDirectory;

    /** Null until the mount has been attached, and for a mount that fills nothing. */
    private volatile @Nullable ReadingJob job;

    private volatile long pausedUntilNanos = System.nanoTime();

    private record DirectoryKey(long packSequence, int number) {}

    public KernelFiller(
            PrefetchScheduler scheduler,
            FileLocator locator,
            FreshnessPolicy freshnessPolicy,
            JobActivity activity,
            Invalidations invalidations,
            ServedFiles servedFiles,
            IntSupplier mountCount,
            MemoryBudget.Share memory,
            Warnings warnings) {
        this.warnings = warnings;
        this.locator = locator;
        this.activity = activity;
        this.mountCount = mountCount;
        Tuning tuning = Tuning.CURRENT;
        maxHelpers = (int) Math.min(tuning.fillHelpers(), ProcessLimits.threads() / THREADS_PER_HELPER);
        queue = scheduler.newQueue(PrefetchScheduler.Priority.KERNEL, maxHelpers, tuning.directoryPrefetchBacklog());
        stagedPages = new StagedPages(scheduler);
        shared = new DirectoryFill.Shared(
                freshnessPolicy, invalidations, queue, bufferedFiles, stagedPages, filledFiles, servedFiles);
        progressByDirectory = memory.limit(Caffeine.newBuilder()
                .maximumSize(tuning.directories())
                .executor(Runnable::run)
                .build());
    }

    /** Allows filling, now that the mount is attached. */
    public void enable(FilledMount mount) {
        job = maxHelpers > 0 ? new ReadingJob(mount) : null;
    }

    /** Answers a read of a file that is being filled. Returns the count, or {@link #NOT_BUFFERED}. */
    public int serve(long cacheId, long offset, NativeBuffer into, int at, int length) {
        return bufferedFiles.read(cacheId, offset, into, at, length);
    }

    /** Whether a request comes from a helper, and so says nothing about the job. */
    public boolean isHelper(int caller) {
        return helpers.contains(caller);
    }

    /** Notes that the thread with the id {@code caller} has had to ask for the start of a file. */
    @NeverRestarts("a prefetch thread fills the directory")
    public void noteRead(FileNode file, int caller) {
        ReadingJob reading = job;
        MountedPack pack = file.pack();
        PackEntry entry = file.packEntry();
        if (reading == null || pack == null || entry == null || !entry.isPacked()) {
            return;
        }
        reading.noteRead(caller);
        if (!completesStep((entry.directory() + (int) pack.sequence() * SLOTS_BETWEEN_PACKS) & Integer.MAX_VALUE)) {
            return;
        }
        FillProgress progress = progressByDirectory.get(
                new DirectoryKey(pack.sequence(), entry.directory()), key -> new FillProgress());
        if (progress.reads.addAndGet(READS_PER_STEP) >= progress.readsNeeded
                && activity.isBusy()
                && System.nanoTime() - pausedUntilNanos >= 0
                && progress.queued.compareAndSet(false, true)
                && !queue.offer(() -> runTask(reading, pack, file, progress))) {
            progress.queued.set(false);
        }
    }

    private boolean completesStep(int directory) {
        int slot = directory & (COUNTER_SLOTS - 1);
        long start = (long) directory * READS_PER_STEP;
        long stored = counters.getPlain(slot);
        long reads = stored / READS_PER_STEP == directory ? stored - start + 1 : 1;
        counters.setPlain(slot, start + reads % READS_PER_STEP);
        return reads == READS_PER_STEP;
    }

    private void runTask(ReadingJob reading, MountedPack pack, FileNode file, FillProgress progress) {
        try {
            if (reading.isReading() && !pack.isReplaced()) {
                fillIfWorthwhile(reading, pack, file, progress);
            }
        } catch (IOException e) {
            // Readers meet and report any fault of the pack or the source. Without a helper they are only slower.
            pausedUntilNanos = System.nanoTime() + PAUSE_NANOS;
        } finally {
            progress.queued.set(false);
        }
    }

    private void fillIfWorthwhile(ReadingJob reading, MountedPack pack, FileNode file, FillProgress progress)
            throws IOException {
        PackIndex index = pack.opened().index();
        int number = requireNonNull(file.packEntry()).directory();
        int names = index.countNames(number);
        if (names < MIN_FILES || names > Tuning.CURRENT.namesBeingFilled()) {
            progress.readsNeeded = Long.MAX_VALUE;
            return;
        }
        progress.readsPerAttempt = names / FILES_PER_READ;
        progress.readsNeeded = Math.max(progress.readsNeeded, progress.readsPerAttempt);
        if (progress.reads.get() < progress.readsNeeded) {
            return;
        }
        // Each of the node's mounts of this source has pages of its own.
        int mounts = mountCount.getAsInt();
        if (!pack.canStage() || !sizes.fits(pack, bytes -> reading.hasRoomFor(bytes * mounts))) {
            pausedUntilNanos = System.nanoTime() + PAUSE_NANOS;
            return;
        }
        if (!namesInMemory.tryAcquire(names)) {
            progress.pause();
            return;
        }
        try {
            fill(reading, pack, locator.locate(file).directory(), ShardOrder.of(index, number), progress, mounts == 1);
        } finally {
            namesInMemory.release(names);
        }
    }

    private FillHelper takeHelper() throws IOException {
        try {
            return helpers.take();
        } catch (IOException e) {
            if (!queue.isClosed()) {
                warnings.warn("fill_failed", "cannot start a helper, so first epochs are slower: " + e.getMessage());
            }
            throw e;
        }
    }

    private void fill(
            ReadingJob reading,
            MountedPack pack,
            Directory directory,
            ShardOrder order,
            FillProgress progress,
            boolean dropsStagedPages)
            throws IOException {
        FillHelper helper = takeHelper();
        boolean healthy = false;
        try {
            if (helper.enter(reading.mountPath(), reading.mount.deviceNumber(), directory.path())) {
                new DirectoryFill(shared, reading, pack, directory, progress, helper, dropsStagedPages).run(order);
            } else {
                progress.postpone();
            }
            helper.leave();
            healthy = true;
        } finally {
            if (healthy) {
                helpers.release(helper);
            } else {
                helpers.discard(helper);
            }
        }
    }

    public long filledFiles() {
        return filledFiles.sum();
    }

    /** Ends idle helpers, and drops staged pages that are no longer needed. The mount calls this from time to time. */
    public void releaseIdle() {
        helpers.endIdle();
        stagedPages.dropDue();
    }

    @Override
    public void close() {
        job = null;
        helpers.close();
        queue.close();
        stagedPages.close();
    }
}
