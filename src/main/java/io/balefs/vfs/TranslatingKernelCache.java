package io.balefs.vfs;

import io.balefs.sys.Name;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.KernelCache;
import io.balefs.vfs.api.LeasedNames;
import io.balefs.vfs.meta.Directory;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;

/**
 * Passes on what the {@code Vfs} tells the kernel, with the kernel's ids in place of cache ids. The {@link KernelIdTable}
 * says which names the kernel holds. Any thread may call.
 */
final class TranslatingKernelCache implements KernelCache, LeasedNames {
    private static final int RECORDS_PER_SCAN = 1024;

    /** Each batch of names costs the start of a process. */
    private static final int NAMES_PER_BATCH = 16_384;

    private final KernelCache kernel;
    private final KernelIdTable table;
    private final NodeQueries queries;
    private final AtomicLong bulkDrops;

    /** {@code bulkDrops} is raised before each scan of the table for names to drop. */
    TranslatingKernelCache(KernelCache kernel, KernelIdTable table, NodeQueries queries, AtomicLong bulkDrops) {
        this.kernel = kernel;
        this.table = table;
        this.queries = queries;
        this.bulkDrops = bulkDrops;
    }

    @Override
    public boolean isEmpty() {
        return table.leasedCount() == 0;
    }

    @Override
    public void expire(Scope scope, boolean keepOnRecord) throws InterruptedIOException {
        bulkDrops.incrementAndGet();
        Set<Long> kernelIds = scope.directories().stream().map(this::kernelIdOf).collect(Collectors.toSet());
        List<HeldId> batch = new ArrayList<>();
        int position = KernelIdTable.SCAN_BOUNDARY;
        do {
            position = table.scanLeased(position, RECORDS_PER_SCAN, kernelIds, scope.withTrees(), batch);
            if (batch.size() >= NAMES_PER_BATCH || position == KernelIdTable.SCAN_BOUNDARY) {
                expire(batch, keepOnRecord);
                batch.clear();
            }
        } while (position != KernelIdTable.SCAN_BOUNDARY);
    }

    /** A directory keeps its name, for the reason that {@code KernelTreeInvalidator} gives. */
    private void expire(List<HeldId> inodes, boolean keepOnRecord) throws InterruptedIOException {
        List<NameIn> names = new ArrayList<>();
        for (HeldId inode : inodes) {
            if (inode.isDirectory()) {
                kernel.dropNode(inode.kernelId(), true);
            } else {
                names.add(new NameIn(inode.parent(), inode.name()));
            }
        }
        kernel.expireNames(names);
        if (!keepOnRecord) {
            inodes.forEach(inode -> table.endLease(inode.kernelId()));
        }
    }

    @Override
    public boolean dropNode(long cacheId, boolean withPages) {
        return kernel.dropNode(kernelIdOf(cacheId), withPages);
    }

    @Override
    public void dropName(long directory, Name name) {
        kernel.dropName(kernelIdOf(directory), name);
    }

    @Override
    public boolean dropTree(long directory) {
        bulkDrops.incrementAndGet();
        long top = kernelIdOf(directory);
        kernel.dropNode(top, true);
        List<HeldId> batch = new ArrayList<>();
        int position = KernelIdTable.SCAN_BOUNDARY;
        do {
            batch.clear();
            position = table.scan(position, RECORDS_PER_SCAN, batch);
            for (HeldId inode : batch) {
                if (!isBelow(inode, top)) {
                    continue;
                }
                if (inode.isDirectory()) {
                    kernel.dropNode(inode.kernelId(), true);
                } else if (!isUnchangedInStandalonePack(inode)) {
                    kernel.dropName(inode.parent(), inode.name());
                }
            }
        } while (position != KernelIdTable.SCAN_BOUNDARY);
        return table.isComplete();
    }

    /** Dropping a file's name costs its pages. A standalone pack shows which files have not changed. */
    private boolean isUnchangedInStandalonePack(HeldId inode) {
        try {
            return !queries.sourceChangesInPlace()
                    && queries.findUnchangedInPack(table.cacheIdOf(inode.parent()), inode) != null;
        } catch (IOException e) {
            return false;
        }
    }

    private boolean isBelow(HeldId inode, long directory) {
        HeldId step = inode;
        while (directory != CacheIds.ROOT && step != null && step.parent() != directory) {
            step = table.get(step.parent());
        }
        return step != null;
    }

    /** The two ids differ only for a directory that has been bound anew, which is then found by its path. */
    private long kernelIdOf(long cacheId) {
        if (cacheId == CacheIds.ROOT || table.get(cacheId) != null) {
            return cacheId;
        }
        long kernelId = cacheId;
        long parent = CacheIds.ROOT;
        for (Directory directory : queries.pathTo(cacheId)) {
            kernelId = table.directoryAt(parent, directory.path().name(), directory.cacheId());
            parent = kernelId;
        }
        return kernelId;
    }
}
