package io.balefs.vfs;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.DataCache;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.vfs.freshness.DirectoryLister;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.read.SmallFileLoader;
import io.balefs.vfs.read.UnpackedFiles;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;

/**
 * Makes a mount's {@link WarmJob}s, and ends those that are still running when the mount closes. Any thread may call.
 */
final class WarmJobs implements AutoCloseable {
    private final PrefetchScheduler scheduler;
    private final MetadataCache metadata;
    private final FreshnessPolicy freshnessPolicy;
    private final DirectoryLister lister;
    private final DataCache dataCache;
    private final UnpackedFiles unpacked;
    private final SmallFileLoader smallFiles;

    /** A job leaves this set by itself once nobody refers to it. */
    @GuardedBy("this")
    private final Set<WarmJob> jobs = Collections.newSetFromMap(new WeakHashMap<>());

    @GuardedBy("this")
    private boolean closed;

    WarmJobs(
            PrefetchScheduler scheduler,
            MetadataCache metadata,
            FreshnessPolicy freshnessPolicy,
            DirectoryLister lister,
            DataCache dataCache,
            UnpackedFiles unpacked,
            SmallFileLoader smallFiles) {
        this.scheduler = scheduler;
        this.metadata = metadata;
        this.freshnessPolicy = freshnessPolicy;
        this.lister = lister;
        this.dataCache = dataCache;
        this.unpacked = unpacked;
        this.smallFiles = smallFiles;
    }

    synchronized WarmJob newJob(boolean withData, long unusedSinceMillis) {
        WarmJob job = new WarmJob(
                scheduler,
                metadata,
                freshnessPolicy,
                lister,
                dataCache,
                unpacked,
                smallFiles,
                withData,
                unusedSinceMillis);
        if (closed) {
            job.abort();
        } else {
            jobs.add(job);
        }
        return job;
    }

    @Override
    public void close() {
        List<WarmJob> toAbort;
        synchronized (this) {
            closed = true;
            toAbort = List.copyOf(jobs);
        }
        toAbort.forEach(WarmJob::abort);
    }
}
