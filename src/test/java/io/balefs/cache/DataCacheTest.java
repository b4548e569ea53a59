package io.balefs.cache;

import static io.balefs.cache.chunk.Blob.CHUNK_BYTES;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Kind;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.Peers;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.CacheQuota;
import io.balefs.cache.prefetch.ChunkBufferPool;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Await;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.Random;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** The whole chain of chunk sources, in front of a fake origin. */
@Timeout(60)
final class DataCacheTest {
    private static final int MIB = 1 << 20;
    private static final int PAGE = 4096;
    private static final int BLOCK = 64 << 10;

    @TempDir
    Path directory;

    private final FakeOrigin origin = new FakeOrigin();
    private final Warnings warnings = new Warnings();
    private final PrefetchScheduler scheduler = PrefetchScheduler.start(Tuning.CURRENT);
    private final ChunkBufferPool pool = new ChunkBufferPool(Tuning.CURRENT);
    private final List<DataCache> mounts = new ArrayList<>();
    private CacheDirectory cacheDirectory;

    @BeforeEach
    void openDirectory() throws IOException {
        cacheDirectory = CacheDirectory.open(directory.toString());
    }

    @AfterEach
    void closeAll() {
        BlockingPolicy.UNBOUNDED.setForThread();
        origin.resume();
        mounts.forEach(DataCache::close);
        scheduler.close();
        pool.close();
        cacheDirectory.close();
    }

    private DataCache mount(long limitMib) {
        return mount(limitMib, FetchSettings.ALONE);
    }

    private DataCache mount(long limitMib, FetchSettings fetching) {
        DataCache cache = new DataCache(
                cacheDirectory,
                new CacheKey(7, 7),
                OptionalLong.of(limitMib * MIB),
                fetching,
                scheduler,
                pool,
                new MemoryBudget().newShare(),
                warnings);
        mounts.add(cache);
        return cache;
    }

    private static void assertReads(DataCache cache, Blob blob, long offset, int length) throws IOException {
        try (NativeBuffer buffer = NativeBuffer.allocate(length + Blob.SLACK_BYTES)) {
            cache.read(blob, offset, buffer, 0, length);
            assertThat(buffer.bytes().getLong(0)).isEqualTo(offset);
            assertThat(buffer.bytes().getLong(length - Long.BYTES)).isEqualTo(offset + length - Long.BYTES);
        }
    }

    private static FutureTask<Boolean> startRead(DataCache cache, Blob blob) {
        FutureTask<Boolean> read = new FutureTask<>(() -> {
            assertReads(cache, blob, 0, PAGE);
            return true;
        });
        Threads.start("test-reader", read);
        return read;
    }

    private DataCache sparseMount(long limitMib) {
        DataCache cache = mount(limitMib);
        cache.expectSparseReads();
        return cache;
    }

    @Test
    void sparseReadsFetchOnlyTheirBlocksAndLaterMountsFindThose() throws IOException {
        for (Kind kind : List.of(Kind.SHARD, Kind.LARGE_FILE)) {
            Blob blob = origin.blob(kind.name(), 4, kind);
            origin.rangeReads.clear();
            for (DataCache cache : List.of(sparseMount(64), sparseMount(64))) {
                assertReads(cache, blob, PAGE, PAGE);
                assertReads(cache, blob, 3 * BLOCK + PAGE, PAGE);
                assertReads(cache, blob, 2 * PAGE, 3 * BLOCK);
                assertReads(cache, blob, Blob.CHUNK_BYTES - PAGE, 2 * PAGE);
            }
            assertThat(origin.rangeReads).containsExactly(0L, 3L * BLOCK, (long) BLOCK, 31L * BLOCK, 32L * BLOCK);
        }
        assertThat(origin.chunkReads).isEmpty();
    }

    @Test
    void sparseReadsGiveTheRightBytesWhetherOrNotTheyFit() throws IOException {
        DataCache cache = sparseMount(6);
        Blob blob = new Blob(new CacheKey(1, 2), 9L * MIB + 1000, Kind.SHARD, origin);
        Random random = new Random(1);
        try (NativeBuffer buffer = NativeBuffer.allocate(4 * BLOCK + Blob.SLACK_BYTES)) {
            for (int read = 0; read < 500; read++) {
                long offset = random.nextLong(blob.size() / Long.BYTES) * Long.BYTES;
                int length = (int) Math.min(blob.size() - offset, (1L + random.nextInt(BLOCK / 2)) * Long.BYTES);
                cache.read(blob, offset, buffer, 0, length);
                int right = 0;
                while (right < length && buffer.bytes().getLong(right) == offset + right) {
                    right += Long.BYTES;
                }
                assertThat(right).isEqualTo(length);
            }
        }
        assertThat(cache.stats().usedBytes()).isBetween(4L * MIB, 6L * MIB);
    }

    @Test
    void aBlockThatFailedItsReadersChecksumIsFetchedAgain() throws IOException {
        DataCache cache = sparseMount(64);
        Blob shard = origin.blob("shard", 1, Kind.SHARD);
        assertReads(cache, shard, BLOCK, PAGE);

        cache.discard(shard, BLOCK, PAGE, false);
        assertReads(cache, shard, BLOCK, PAGE);

        assertThat(origin.rangeReads).containsExactly((long) BLOCK, (long) BLOCK);
    }

    @Test
    void aDamagedRangeIsBlamedOnThePeerThatSentItAlthoughASoundCopyHasArrivedSince() throws IOException {
        List<Blob.Chunk> reported = new ArrayList<>();
        Peers liar = new Peers() {
            @Override
            public Owner ownerOf(Blob.Chunk chunk) {
                return Owner.PEER;
            }

            @Override
            public boolean readRange(Blob.Chunk chunk, int offset, NativeBuffer into, int at, int length) {
                return true;
            }

            @Override
            public void reportDamage(Blob.Chunk chunk) {
                reported.add(chunk);
            }
        };
        DataCache cache = mount(64, new FetchSettings(liar, 1, OptionalLong.empty()));
        Blob.Sharing sharing = new Blob.Sharing() {
            @Override
            public byte[] name() {
                return new byte[1];
            }
        };
        Blob shard = new Blob(new CacheKey(1, 2), 2L * Blob.CHUNK_BYTES, Kind.SHARD, origin, sharing);
        try (NativeBuffer buffer = NativeBuffer.allocate(PAGE + Blob.SLACK_BYTES)) {
            boolean fromPeer = cache.read(shard, 0, buffer, 0, PAGE);
            assertThat(mount(64).warm(shard, 0, 1, CacheQuota.NO_EVIDENCE)).isTrue();
            cache.discard(shard, 0, PAGE, fromPeer);
            assertThat(reported).containsExactly(shard.chunk(0));
            assertReads(cache, shard, 0, PAGE);
            assertThat(origin.rangeReads).isEmpty();

            cache.discard(shard, Blob.CHUNK_BYTES, PAGE, cache.read(shard, Blob.CHUNK_BYTES, buffer, 0, PAGE));
            assertReads(cache, shard, Blob.CHUNK_BYTES, PAGE);
        }
        DataCache.Stats stats = cache.stats();
        assertThat(List.of(stats.peerReads(), stats.localReads(), stats.shardReads()))
                .containsExactly(2L, 1L, 1L);
    }

    @Test
    void aShardIsServedByRangeWhileItsChunkIsCopied() throws IOException {
        DataCache cache = mount(64);
        Blob shard = origin.blob("shard", 1, Kind.SHARD);
        origin.stallChunks();
        assertReads(cache, shard, 0, PAGE);
        assertReads(cache, shard, PAGE, PAGE);
        assertThat(cache.stats().queuedChunks()).isEqualTo(1);

        origin.resume();
        Await.until("the copy ends", () -> cache.stats().queuedChunks() == 0);
        assertReads(cache, shard, 2 * PAGE, PAGE);

        assertThat(origin.rangeReads).containsExactly(0L, (long) PAGE);
        assertThat(origin.chunkReads).containsExactly(0L);
        assertThat(cache.stats().shardReads()).isEqualTo(2);
        assertThat(cache.stats().localReads()).isEqualTo(1);
    }

    @Test
    void aThreadThatMayNotBlockGetsHitsAndItsMissesLeaveNoTrace() throws IOException {
        DataCache cache = mount(64);
        for (Kind kind : List.of(Kind.SHARD, Kind.LARGE_FILE)) {
            Blob blob = origin.blob(kind.name(), 2, kind);
            BlockingPolicy.UNBOUNDED.setForThread();
            assertThat(cache.warm(blob, 0, 1, CacheQuota.NO_EVIDENCE)).isTrue();

            BlockingPolicy.NEVER.setForThread();
            assertReads(cache, blob, PAGE, PAGE);
            assertThatThrownBy(() -> assertReads(cache, blob, CHUNK_BYTES, PAGE))
                    .isInstanceOf(BlockingPolicy.WouldBlockException.class);
        }
        assertThat(cache.stats().sourceReads()).isZero();
        assertThat(origin.chunkReads).containsExactly(0L, 0L);
        assertThat(origin.rangeReads).isEmpty();
    }

    @Test
    void concurrentReadersInTwoMountsFetchEachChunkOnce() throws IOException {
        List<DataCache> caches = List.of(mount(128), mount(128));
        Blob file = origin.blob("file", 8, Kind.LARGE_FILE);
        Threads.together("test-reader", 6, reader -> () -> {
            for (long offset = 0; offset < file.size(); offset += MIB / 4) {
                assertReads(caches.get(reader % 2), file, offset, MIB / 4);
            }
            return true;
        });
        assertThat(origin.chunkReads).doesNotHaveDuplicates().hasSize(8);
    }

    @Test
    void aVolatileFileIsReadAheadButNeverStored() throws IOException {
        DataCache cache = mount(64);
        Blob file = origin.blob("file", 2, Kind.VOLATILE_FILE);
        assertReads(cache, file, 0, MIB);
        assertReads(cache, file, CHUNK_BYTES, PAGE);

        assertThat(origin.rangeReads).containsExactly(0L);
        assertThat(origin.chunkReads).containsExactly((long) CHUNK_BYTES);
        assertThat(cache.stats().storedBytes()).isZero();
    }

    @Test
    void aReaderLoadsItsChunkItselfWhenNoPrefetchThreadWill() throws IOException {
        DataCache cache = mount(64);
        scheduler.close();
        Blob file = origin.blob("file", 1, Kind.LARGE_FILE);
        assertReads(cache, file, PAGE, PAGE);

        assertThat(origin.rangeReads).isEmpty();
        assertThat(cache.contains(file)).isTrue();
    }

    @Test
    void aChunkThatFailsIsReadByRange() throws IOException {
        DataCache cache = mount(64);
        origin.failsChunks = true;
        assertReads(cache, origin.blob("file", 1, Kind.LARGE_FILE), PAGE, PAGE);

        assertThat(origin.rangeReads).containsExactly((long) PAGE);
        assertThat(pool.leasedBuffers()).isZero();
    }

    @Test
    void scatteredReadsFetchNoMoreThanTheBudget() throws IOException {
        DataCache cache = mount(256);
        Blob file = origin.blob("file", 40, Kind.LARGE_FILE);
        for (long offset = 0; offset < file.size(); offset += CHUNK_BYTES) {
            assertReads(cache, file, offset, 64);
        }
        assertThat(origin.chunkReads).hasSize(48 * MIB / CHUNK_BYTES);
        assertThat(origin.rangeReads).hasSize(16);
    }

    @Test
    void aLimitOfZeroStoresNothing() throws IOException {
        DataCache cache = mount(0);
        Blob shard = origin.blob("shard", 2, Kind.SHARD);
        assertReads(cache, shard, CHUNK_BYTES - PAGE, 2 * PAGE);

        assertThat(cache.warm(shard, 0, 1, CacheQuota.NO_EVIDENCE)).isFalse();
        assertThat(origin.rangeReads).containsExactly((long) CHUNK_BYTES - PAGE, (long) CHUNK_BYTES);
        assertThat(origin.chunkReads).isEmpty();
    }

    @Test
    void aSmallFileOfTwoChunksIsReadBackAcrossTheirBoundary() throws IOException {
        DataCache cache = mount(64);
        Blob file = new Blob(new CacheKey(1, 2), 3 * MIB, Kind.SMALL_FILE, origin);
        try (NativeBuffer buffer = NativeBuffer.allocate(3 * MIB + Blob.SLACK_BYTES)) {
            assertThat(cache.readStored(file, 0, buffer, 0, PAGE)).isFalse();
            origin.read(0, buffer, 0, 3 * MIB);
            assertThat(cache.admits(file) && cache.store(file, buffer)).isTrue();

            assertThat(cache.readStored(file, CHUNK_BYTES - 8, buffer, 0, 16)).isTrue();
            assertThat(buffer.bytes().getLong(8)).isEqualTo(CHUNK_BYTES);
        }
    }

    @Test
    void aDamagedChunkIsFetchedAgainWithAWarning() throws IOException {
        DataCache cache = mount(64);
        Blob file = origin.blob("file", 1, Kind.LARGE_FILE);
        assertThat(cache.warm(file, 0, 1, CacheQuota.NO_EVIDENCE)).isTrue();
        try (DirectoryStream<Path> segments = Files.newDirectoryStream(directory.resolve("data-v1"), "*.seg");
                RandomAccessFile segment =
                        new RandomAccessFile(segments.iterator().next().toFile(), "rw")) {
            segment.writeLong(-1);
        }
        assertReads(cache, file, 0, PAGE);

        assertThat(origin.chunkReads).containsExactly(0L, 0L);
        assertThat(warnings.latest()).extracting(Warnings.Warning::kind).containsExactly("cache_damaged");
    }

    @Test
    void aMountClosedDuringAStallHoldsNoBufferAndItsLateFetchStoresNothing() throws IOException {
        DataCache stalled = mount(64);
        DataCache healthy = mount(64);
        Blob file = origin.blob("file", 1, Kind.LARGE_FILE);
        origin.stallChunks();
        FutureTask<Boolean> read = startRead(stalled, file);
        Await.until("the fetch stalls", () -> !origin.chunkReads.isEmpty());

        stalled.close();
        assertThat(pool.leasedBuffers()).isZero();
        assertReads(healthy, new FakeOrigin().blob("other", 1, Kind.LARGE_FILE), 0, PAGE);

        origin.resume();
        assertThat(Threads.await(read)).isTrue();
        assertThat(healthy.contains(file)).isFalse();
        assertThat(warnings.latest()).isEmpty();
    }
}
