package io.balefs.util;

import io.balefs.sys.Host;

/**
 * Every thread count, queue length, cache size and buffer size that a machine can change, worked out from what the
 * process may use. Sizes that a stored format or the kernel's protocol fixes are not here; they stand beside that format.
 *
 * <p>Threads that wait for the source use almost no processor time, so their counts have a minimum that suits two cores,
 * and grow with the cores because a larger machine runs more readers. Each thread has a stack and buffers, so cores
 * count only as far as there is memory for them. Caches on the Java heap are sized to fill the
 * default heap of 256 MiB together, and grow with a larger heap. When a daemon has several mounts, {@link MemoryBudget}
 * divides each of those sizes among the mounts.
 *
 * @param processors the cores that the process may run on, after its CPU affinity and its cgroup's quota
 * @param heapBytes the limit of the Java heap
 * @param memoryBytes the machine's memory, or the limit of the cgroup or of the process if that is lower
 */
public record Tuning(int processors, long heapBytes, long memoryBytes) {
    /** The values for this process. */
    public static final Tuning CURRENT = new Tuning(
            Runtime.getRuntime().availableProcessors(), Runtime.getRuntime().maxMemory(), ProcessLimits.memoryBytes());

    private static final int MIB = 1 << 20;

    /** The JVM reports a 256 MiB heap as a little less, because it leaves out one survivor space. */
    private static final long DEFAULT_HEAP_BYTES = 240L * MIB;

    private static final int MAX_HEAP_SCALE = 4;

    /** Each core adds threads with stacks and buffers, so a core counts only if the process has this much memory for it. */
    private static final long MEMORY_PER_CORE_BYTES = 128L * MIB;

    // The request loop.

    /** The threads that read requests from /dev/fuse and are started before a mount serves. */
    public int essentialRequestReaders() {
        return 4;
    }

    /** All the threads that read requests from /dev/fuse. The request journal has slots for 32. */
    public int requestReaders() {
        return perCore(1, essentialRequestReaders(), 32);
    }

    /** The request readers that never park, however cheap the requests are. */
    public int unparkedRequestReaders() {
        return perCore(1 / 8.0, 1, 32);
    }

    /** The further request readers of a writable mount, which may wait for the source with a write. */
    public int writeReaders() {
        return 16;
    }

    /** The workers for requests that wait for a bounded time, and likewise the workers for file locks. */
    public int boundedWorkers() {
        return perCore(1 / 2.0, 16, 64);
    }

    /** The workers for requests that wait for the source without limit, and likewise the workers for writes. */
    public int unboundedWorkers() {
        return perCore(2, 64, 256);
    }

    /** The threads that make the calls to the source which a reader may give up on. */
    public int stallGuardThreads() {
        return boundedWorkers();
    }

    /** How many calls may wait for one of the {@link #stallGuardThreads}. */
    public int stallGuardBacklog() {
        return 16 * stallGuardThreads();
    }

    /** How many invalidations may wait to be sent to the kernel. */
    public int invalidationBacklog() {
        return 65_536;
    }

    // Prefetching.

    /** The prefetch threads that a daemon starts before it serves. */
    public int essentialPrefetchThreads() {
        return 3;
    }

    /** The largest value of {@code --fetch-ahead}. */
    public int maxDirectoryPrefetches() {
        return 256;
    }

    /**
     * The most prefetch threads of all of a daemon's mounts together. They start only as they are needed, and suffice for
     * one mount that fills every kind of queue.
     */
    public int prefetchThreads() {
        return readaheadChunks() + shardCopies() + fillHelpers() + maxDirectoryPrefetches() + warmRequests();
    }

    /** How many chunks of a pack's shards one mount copies to local disk at a time. */
    public int shardCopies() {
        return perCore(1 / 2.0, 4, 16);
    }

    /** How many chunks may wait for their turn among the {@link #shardCopies}. */
    public int shardCopyBacklog() {
        return 16 * shardCopies();
    }

    /** How many chunks of large files one mount fetches at a time, and how far ahead of a sequential reader. */
    public int readaheadChunks() {
        return chunkBuffers() * 3 / 8;
    }

    /** The daemon's 2 MiB buffers for chunks of large files. They take at most a sixteenth of the memory. */
    public int chunkBuffers() {
        return (int) Math.max(8, Math.min(perCore(4, 32, 128), memoryBytes / 16 / (2 * MIB)));
    }

    /** The {@link #chunkBuffers} that readahead leaves for chunks that a reader is already waiting for. */
    public int chunkBuffersForWaitingReaders() {
        return chunkBuffers() * 3 / 16;
    }

    /**
     * How many directories one mount puts into the kernel's cache at a time, each with a helper process. Fewer helpers than
     * a job has readers get too small a share of a busy machine to stay ahead of the job.
     */
    public int fillHelpers() {
        return (int) Math.max(1, Math.min(perCore(1 / 4.0, 8, 16), memoryBytes / MEMORY_PER_CORE_BYTES));
    }

    /** The most names in the directories that a mount is filling at one time. Each takes 16 bytes of the heap meanwhile. */
    public int namesBeingFilled() {
        return (int) onHeap(1_500_000);
    }

    /** How many busy directories may wait for their small files to be prefetched. */
    public int directoryPrefetchBacklog() {
        return 4096;
    }

    /** How many requests one run of {@code balefs warm} has at the source at a time. */
    public int warmRequests() {
        return perCore(1 / 2.0, 16, 32);
    }

    /** How many steps of {@code balefs warm} may wait for their turn. */
    public int warmBacklog() {
        return 4 * warmRequests();
    }

    // Caches on the heap. A size is a number of entries unless its name says bytes.

    /** Directory entries of the metadata index, and likewise file records. */
    public long indexEntries() {
        return onHeap(120_000);
    }

    /** Versions of files that no name leads to any more, but that a reader may still hold. */
    public long retiredFiles() {
        return onHeap(20_000);
    }

    /** Directories in use, and likewise the directories that have been found in a pack. */
    public long directories() {
        return onHeap(50_000);
    }

    /** Directories that are checked in the background because the kernel holds names in them on lease. */
    public long leasedDirectories() {
        return directories() / 2;
    }

    /** Directories that a member checks on behalf of its group. */
    public long groupCheckedDirectories() {
        return directories() / 2;
    }

    /** Files whose time of the last check against the source is remembered. */
    public long rememberedChecks() {
        return onHeap(200_000);
    }

    /** Files that have been prefetched and not read yet. */
    public long unreadPrefetchedFiles() {
        return onHeap(100_000);
    }

    /** Files of an older pack for which the checksums of the pieces have been worked out. */
    public long learnedChecksums() {
        return onHeap(100_000);
    }

    /** Open large files that are known to have been renamed on the source. */
    public long renamedFiles() {
        return onHeap(1024);
    }

    /** Blocks of a pack's index. */
    public long packIndexBytes() {
        return onHeap(40L * MIB);
    }

    /** The pages of a pack's index that say which block holds a name. */
    public long packIndexPageBytes() {
        return onHeap(12L * MIB);
    }

    /** The open packs of directories below a mount's root, apart from the blocks of large indexes. */
    public long nestedPackBytes() {
        return onHeap(16L * MIB);
    }

    /** The names in the directories of the pack store. */
    public long storeListingBytes() {
        return onHeap(4L * MIB);
    }

    /** Descriptions of a pack's shards and other files. */
    public long packParts() {
        return onHeap(16_384);
    }

    /** Files whose copy in the pack is known to be damaged. */
    public long damagedPackedFiles() {
        return onHeap(50_000);
    }

    /** Where chunks lie on local disk. */
    public long chunkLocations() {
        return onHeap(65_536);
    }

    /** Chunks of large files whose reads are followed to recognize sequential readers. */
    public long followedChunks() {
        return onHeap(2048);
    }

    /** The attributes that the jnr-fuse transport remembers. */
    public long libfuseEntries() {
        return onHeap(100_000);
    }

    // Buffers outside the heap.

    /** Small files that have been loaded whole, while the kernel reads them in pieces. */
    public long partlyReadBytes() {
        return ofMemory(32, 16 * MIB, 1024 * MIB);
    }

    /** The buffer that each thread keeps for an unaligned direct read. */
    public int scratchBufferBytes() {
        return 512 << 10;
    }

    /** The RocksDB block cache that all of a daemon's indexes share. */
    public long databaseBlockCacheBytes() {
        return ofMemory(64, 8 * MIB, onHeap(24L * MIB));
    }

    /** One RocksDB memtable of a mount's index. */
    public long databaseWriteBufferBytes() {
        return ofMemory(128, 4 * MIB, 8 * MIB);
    }

    /** The size at which an index that has no room on disk, and is kept in memory, starts again empty. */
    public long inMemoryIndexBytes() {
        return ofMemory(16, 16 * MIB, 48 * MIB);
    }

    /** One RocksDB memtable of the scratch tables of {@code pack} and {@code unpack}. */
    public long scratchWriteBufferBytes() {
        return ofMemory(64, 4 * MIB, 16 * MIB);
    }

    /** The buffer through which an archive is read or a pack's index is written. */
    public int streamBufferBytes() {
        return MIB;
    }

    // Descriptors.

    /** The open shards and large files of one mount, and likewise its open cache segments. */
    public int openDataFiles() {
        return 2 * Host.descriptorShare();
    }

    /** The open files of all the small packs below a mount's root. Such a pack is soon staged, and then needs none. */
    public int openSmallPackFiles() {
        return Math.min(128, Host.descriptorShare() / 2);
    }

    /** The open files of all the other packs below a mount's root. */
    public int openLargePackFiles() {
        return Host.descriptorShare();
    }

    /** The table files that one RocksDB keeps open, and likewise the inodes that a writable mount keeps open. */
    public int openMetadataFiles() {
        return Host.descriptorShare();
    }

    /** The files that lookups have opened for the reads that are expected to follow. */
    public int earlyOpens() {
        return Host.descriptorShare() / 2;
    }

    // The control socket.

    /** The control threads that start with a mount, so that one long {@code warm} cannot hold up {@code status}. */
    public int essentialControlThreads() {
        return 2;
    }

    /** How many control requests one mount answers at a time. */
    public int controlThreads() {
        return 16;
    }

    /** How many control connections may wait for a thread. */
    public int controlBacklog() {
        return 256;
    }

    /** The threads that a daemon with one mount starts before it serves, RocksDB's among them, and a few to spare. */
    public int essentialDaemonThreads() {
        return 32;
    }

    // Read plans.

    /** How many files {@code balefs plan} reads at a time. */
    public int planReads() {
        return perCore(1, 32, 64);
    }

    /** How many paths of its input {@code balefs plan} takes in ahead of those reads. */
    public int planBacklog() {
        return 65_536;
    }

    /** How many files {@code balefs plan} keeps ahead of the job at most. */
    public int planWindowFiles() {
        return 8192;
    }

    /** How many bytes it keeps ahead at most. Each rank on a node can have a plan, so one plan takes a small share. */
    public long planWindowBytes(long freeMemoryBytes) {
        return Math.max(8 * MIB, Math.min(1024 * MIB, freeMemoryBytes / 16));
    }

    // Packing, verifying and unpacking.

    /** How many requests the packer, the verifier or the unpacker has at the filesystem at a time. */
    public int packThreads() {
        return perCore(1, 24, 48);
    }

    /** How many files may be queued for the {@link #packThreads}. */
    public int packBacklog() {
        return 1024;
    }

    /** The bytes that the packer has read and not yet written. */
    public long packBufferedBytes() {
        return ofMemory(16, 16 * MIB, 64 * MIB);
    }

    private int perCore(double count, int min, int max) {
        long cores = Math.min(processors, memoryBytes / MEMORY_PER_CORE_BYTES);
        return (int) Math.max(min, Math.min(max, cores * count));
    }

    /** A size for the default heap, scaled to this heap. The scale is a whole number above the default. */
    private long onHeap(long size) {
        return heapBytes < DEFAULT_HEAP_BYTES
                ? Math.max(1, size * heapBytes / DEFAULT_HEAP_BYTES)
                : size * Math.min(MAX_HEAP_SCALE, heapBytes / DEFAULT_HEAP_BYTES);
    }

    /** One part in {@code divisor} of the memory, within bounds. */
    private long ofMemory(int divisor, long minBytes, long maxBytes) {
        return Math.max(minBytes, Math.min(maxBytes, memoryBytes / divisor));
    }
}
