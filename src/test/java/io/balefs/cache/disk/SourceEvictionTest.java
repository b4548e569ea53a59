package io.balefs.cache.disk;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.FakeOrigin;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.Peers;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Evicting a source beside running stores, whose locks exclude each other as those of processes do. */
final class SourceEvictionTest {
    private static final int MIB = 1 << 20;
    private static final int RECORD_BYTES = 96 << 10;
    private static final CacheKey FIRST = new CacheKey(1, 0);
    private static final CacheKey SECOND = new CacheKey(2L << 40, 0);

    @TempDir
    Path directory;

    private final Warnings warnings = new Warnings();
    private final List<DiskChunkStore> stores = new ArrayList<>();
    private CacheDirectory cache;

    @BeforeEach
    void openCache() throws IOException {
        cache = CacheDirectory.open(directory.toString());
    }

    @AfterEach
    void closeCache() {
        stores.forEach(DiskChunkStore::close);
        cache.close();
        assertThat(warnings.latest()).isEmpty();
    }

    private DiskChunkStore mount(CacheKey source, int limitMib) throws IOException {
        DiskChunkStore store = DiskChunkStore.open(
                cache,
                source,
                OptionalLong.of((long) limitMib * MIB),
                Peers.NONE,
                new MemoryBudget().newShare(),
                Clock.SYSTEM,
                warnings);
        stores.add(store);
        return store;
    }

    /** A chunk of a shard, whose bytes the store does not check, so that any wrong byte would reach the test. */
    private static Blob.Chunk chunk(long number) {
        CacheKey key = CacheKey.NONE.with(ByteStrings.encode("shard"), number);
        return new Blob(key, RECORD_BYTES, Blob.Kind.SHARD, new FakeOrigin()).chunk(0);
    }

    private static boolean store(DiskChunkStore store, long number) {
        try (NativeBuffer data = NativeBuffer.allocate(RECORD_BYTES + Blob.SLACK_BYTES)) {
            data.bytes().putLong(0, number).putLong(RECORD_BYTES - Long.BYTES, number);
            return store.store(chunk(number), data);
        }
    }

    /** Returns whether the chunk was found, and fails if its bytes are wrong. */
    private static boolean read(DiskChunkStore store, long number) {
        try (NativeBuffer data = NativeBuffer.allocate(RECORD_BYTES + Blob.SLACK_BYTES)) {
            boolean found = store.read(chunk(number), 0, data, 0, RECORD_BYTES);
            if (found) {
                assertThat(List.of(data.bytes().getLong(0), data.bytes().getLong(RECORD_BYTES - Long.BYTES)))
                        .containsOnly(number);
            }
            return found;
        }
    }

    /** Stores chunks from a number on until the cache is full, and returns how many it took. */
    private static int fill(DiskChunkStore store, long firstNumber) {
        int count = 0;
        while (store(store, firstNumber + count)) {
            count++;
        }
        return count;
    }

    @Test
    void aRunningMountLetsGoOfEvictedDataAndCachesAgain() throws IOException {
        DiskChunkStore first = mount(FIRST, 64);
        DiskChunkStore second = mount(SECOND, 64);
        assertThat(store(second, 2) && store(first, 1) && read(first, 1)).isTrue();

        SourceEviction.evict(cache, Set.of(FIRST));
        first.closeUnused();
        second.closeUnused();

        assertThat(first.contains(chunk(1))).isFalse();
        assertThat(read(second, 2)).isTrue();
        assertThat(store(first, 1)).isTrue();
        assertThat(read(mount(FIRST, 64), 1)).isTrue();
    }

    @Test
    void theFreedSpaceIsGrantedAgainAndNoMore() throws IOException {
        DiskChunkStore store = mount(FIRST, 16);
        int fitted = fill(store, 1000);

        SourceEviction.evict(cache, Set.of(FIRST));
        store.closeUnused();

        assertThat(CacheUsageScan.take(cache).totalBytes()).isLessThan(32 << 10);
        assertThat(fill(store, 2000)).isEqualTo(fitted);
        assertThat(read(store, 2000)).isTrue();
        assertThat(store.usage().totalBytes()).isLessThanOrEqualTo(16 * MIB);
    }

    @Test
    void theRunningTotalOfALargeCacheFollows() throws IOException {
        for (int id = 1; id <= 2 * CacheAccount.SMALL_CACHE_SEGMENTS + 2; id++) {
            String name =
                    CacheUsageScan.segmentName(id % 2 == 0 ? FIRST : SECOND, id).toString();
            Files.write(directory.resolve("data-v1").resolve(name), new byte[8192]);
        }
        DiskChunkStore store = mount(SECOND, 64);
        long before = store.usage().totalBytes();

        SourceEviction.evict(cache, Set.of(FIRST));

        assertThat(before - store.usage().totalBytes()).isEqualTo((CacheAccount.SMALL_CACHE_SEGMENTS + 1) * 8192L);
    }

    @Test
    void anIndexGoesOnlyIfNoMountHoldsIt() throws IOException {
        try (CacheDirectory.Slot held = cache.claimSlot(FIRST)) {
            Path idleIndex;
            try (CacheDirectory.Slot idle = cache.claimSlot(FIRST)) {
                idleIndex = Files.writeString(Path.of(idle.path(), "table"), "idle");
            }
            Path heldIndex = Files.writeString(Path.of(held.path(), "table"), "held");

            SourceEviction.evict(cache, Set.of(FIRST));

            assertThat(idleIndex).doesNotExist();
            assertThat(heldIndex).exists();
            assertThat(CachedSource.allIn(cache)).singleElement().matches(CachedSource::mounted);
        }
    }

    @Test
    void readersAndWritersNeverSeeAnErrorOrWrongBytes() throws IOException {
        List<FutureTask<Integer>> users = new ArrayList<>();
        for (DiskChunkStore store : List.of(mount(FIRST, 32), mount(FIRST, 32))) {
            for (int thread = 0; thread < 2; thread++) {
                FutureTask<Integer> user = new FutureTask<>(() -> use(store));
                Threads.start("reader", user);
                users.add(user);
            }
        }

        while (!users.stream().allMatch(FutureTask::isDone)) {
            SourceEviction.evict(cache, Set.of(FIRST));
            Threads.sleep(2);
        }

        for (FutureTask<Integer> user : users) {
            assertThat(Threads.await(user)).isPositive();
        }
    }

    /** Reads and stores as a mount does, and returns the number of hits. */
    private static int use(DiskChunkStore store) {
        int hits = 0;
        for (int step = 0; step < 3000; step++) {
            long number = 1L + step / 2 % 100;
            if (read(store, number)) {
                hits++;
            } else {
                store(store, number);
            }
            if (step % 10 == 0) {
                store.closeUnused();
            }
        }
        return hits;
    }
}
