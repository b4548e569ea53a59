package io.balefs.cache;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.CacheQuota;
import io.balefs.cache.prefetch.ChunkBufferPool;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Several mounts' data caches in one cache directory. Their locks exclude each other as those of processes do. */
final class SharedCacheTest {
    private static final int MIB = 1 << 20;

    /** As a time of last use, this makes every segment count as out of use. */
    private static final long FAR_FUTURE = Long.MAX_VALUE;

    @TempDir
    Path directory;

    private final PrefetchScheduler scheduler = PrefetchScheduler.start(Tuning.CURRENT);
    private final ChunkBufferPool buffers = new ChunkBufferPool(Tuning.CURRENT);
    private final List<Mount> mounts = new ArrayList<>();

    private final class Mount {
        final Warnings warnings = new Warnings();
        final CacheKey source;
        final CacheDirectory cache;
        final DataCache dataCache;

        Mount(String sourceName, int limitMib) throws IOException {
            source = CacheKey.NONE.with(ByteStrings.encode(sourceName));
            cache = CacheDirectory.open(directory.resolve("cache").toString());
            dataCache = new DataCache(
                    cache,
                    source,
                    OptionalLong.of((long) limitMib * MIB),
                    FetchSettings.ALONE,
                    scheduler,
                    buffers,
                    new MemoryBudget().newShare(),
                    warnings);
            mounts.add(this);
        }

        Blob file(String name, int sizeMib) {
            return new Blob(
                    source.with(ByteStrings.encode(name)),
                    (long) sizeMib * MIB,
                    Blob.Kind.LARGE_FILE,
                    new FakeOrigin());
        }

        boolean warm(Blob file, long unusedSinceMillis) throws IOException {
            return dataCache.warm(file, 0, file.size(), unusedSinceMillis);
        }

        Blob cached(String name, int sizeMib) throws IOException {
            Blob file = file(name, sizeMib);
            assertThat(warm(file, CacheQuota.NO_EVIDENCE)).isTrue();
            return file;
        }

        /** Takes a slot, and fills it as an index would. */
        CacheDirectory.Slot index(int sizeMib) throws IOException {
            CacheDirectory.Slot slot = cache.claimSlot(source);
            Files.write(Path.of(slot.path(), "table"), new byte[sizeMib * MIB]);
            return slot;
        }

        /** The data on disk. The data cache itself can still read an evicted segment that it has open. */
        long sourceMib() {
            return dataCache.stats().sourceBytes() / MIB;
        }

        List<String> warningKinds() {
            return warnings.latest().stream().map(Warnings.Warning::kind).toList();
        }

        void close() {
            if (mounts.remove(this)) {
                dataCache.close();
                cache.close();
            }
        }
    }

    @AfterEach
    void closeMounts() {
        List.copyOf(mounts).forEach(Mount::close);
        scheduler.close();
        buffers.close();
    }

    @ParameterizedTest
    @ValueSource(strings = {"the same dataset", "another dataset"})
    void aSmallLimitEvictsNothingOfARunningMountAndWarns(String smallSource) throws IOException {
        Mount large = new Mount("the same dataset", 64);
        large.cached("file", 24);
        Mount small = new Mount(smallSource, 16);

        assertThat(small.dataCache.makeRoomForIndex()).isTrue();
        assertThat(small.warm(small.file("other", 2), FAR_FUTURE)).isFalse();

        assertThat(large.sourceMib()).isEqualTo(24);
        assertThat(small.warningKinds()).containsExactly("cache_shared");
        assertThat(small.warnings.latest().get(0).message()).contains("--cache-size", "--cache-dir");
        assertThat(large.warningKinds()).isEmpty();
    }

    @Test
    void aMountKeepsItsDataWhileItsDaemonRestarts() throws IOException {
        Mount large = new Mount("large", 64);
        large.cached("file", 24);
        Mount small = new Mount("small", 16);
        try (CacheDirectory.Slot keptBySupervisor = large.index(0)) {
            large.close();
            assertThat(small.dataCache.makeRoomForIndex()).isTrue();
            assertThat(small.warm(small.file("other", 2), FAR_FUTURE)).isFalse();
            assertThat(Path.of(keptBySupervisor.path())).exists();
        }
        assertThat(new Mount("large", 64).sourceMib()).isEqualTo(24);
    }

    @Test
    void aSmallMountKeepsItsDataAndItsIndexWhenALargeOneFillsTheDirectory() throws IOException {
        Mount small = new Mount("small", 16);
        small.cached("file", 6);
        Mount large = new Mount("large", 128);
        large.cached("file", 24);

        try (CacheDirectory.Slot largeIndex = large.index(20)) {
            assertThat(small.dataCache.makeRoomForIndex()).isTrue();
            assertThat(small.warm(small.file("other", 6), FAR_FUTURE)).isFalse();
            assertThat(Path.of(largeIndex.path(), "table")).exists();
        }
        assertThat(List.of(small.sourceMib(), large.sourceMib())).containsExactly(6L, 24L);
    }

    @Test
    void aSmallMountUsesWhatALargeOneLeavesOfItsLimit() throws IOException {
        Mount large = new Mount("large", 128);
        large.cached("file", 8);
        Mount small = new Mount("small", 32);

        small.cached("fits", 10);
        assertThat(small.warm(small.file("too much", 20), CacheQuota.NO_EVIDENCE))
                .isFalse();

        assertThat(small.dataCache.stats().usedBytes()).isLessThanOrEqualTo(32 * MIB);
        assertThat(large.sourceMib()).isEqualTo(8);
    }

    @Test
    void theSmallLimitAppliesOnceTheLargeMountHasEnded() throws IOException {
        Mount large = new Mount("large", 64);
        large.cached("file", 24);
        Mount small = new Mount("small", 16);
        large.close();

        assertThat(small.dataCache.makeRoomForIndex()).isTrue();
        small.cached("file", 8);

        assertThat(small.dataCache.stats().usedBytes()).isLessThanOrEqualTo(16 * MIB);
    }

    @Test
    void mountsWithAboutTheSameLimitShareItAndEvictOnlyWhatIsOutOfUse() throws IOException {
        Mount first = new Mount("first", 33);
        first.cached("file", 24);
        Mount second = new Mount("second", 32);
        Blob file = second.file("file", 16);

        assertThat(second.warm(file, CacheQuota.NO_EVIDENCE)).isFalse();
        assertThat(first.sourceMib()).isEqualTo(24);
        assertThat(second.warm(file, FAR_FUTURE)).isTrue();

        assertThat(second.dataCache.stats().usedBytes()).isLessThanOrEqualTo(32 * MIB);
        assertThat(second.warningKinds()).isEmpty();
    }

    @Test
    void sourcesThatUseOnePackKeepEachOthersCopies() throws IOException {
        Blob shard = new FakeOrigin().blob("shard", 2, Blob.Kind.SHARD);
        for (String source : List.of("dataset", "dataset/train")) {
            assertThat(new Mount(source, 64).warm(shard, CacheQuota.NO_EVIDENCE))
                    .isTrue();
        }

        for (String source : List.of("dataset", "dataset/train")) {
            assertThat(new Mount(source, 64).dataCache.contains(shard)).isTrue();
        }
    }

    @Test
    void aGrowingIndexEvictsDataUntilItAloneIsTooLarge() throws IOException {
        Mount mount = new Mount("dataset", 24);
        mount.cached("file", 16);

        try (CacheDirectory.Slot slot = mount.index(10)) {
            assertThat(mount.dataCache.makeRoomForIndex()).isTrue();
            assertThat(mount.dataCache.stats().usedBytes()).isLessThanOrEqualTo(24 * MIB);

            Files.write(Path.of(slot.path(), "table"), new byte[24 * MIB]);
            assertThat(mount.dataCache.makeRoomForIndex()).isFalse();
        }
    }

    @Test
    void deletingTheDirectoryUnderAMountCostsOnlySpeed() throws IOException {
        Mount mount = new Mount("dataset", 64);
        Blob before = mount.cached("before", 6);
        Fd.CWD.remove(Name.of(mount.cache.path()));
        // A later mount makes the directory again, and numbers its segments from the start.
        Mount later = new Mount("dataset", 64);
        later.cached("later", 6);

        assertThat(mount.dataCache.makeRoomForIndex()).isTrue();
        mount.dataCache.closeUnused();
        try (NativeBuffer buffer = NativeBuffer.allocate(MIB + Blob.SLACK_BYTES)) {
            for (Blob file : List.of(before, mount.file("after", 12))) {
                for (long offset = 0; offset < file.size(); offset += MIB) {
                    mount.dataCache.read(file, offset, buffer, 0, MIB);
                    assertThat(buffer.bytes().getLong(MIB - Long.BYTES)).isEqualTo(offset + MIB - Long.BYTES);
                }
            }
        }
        assertThat(mount.warnings.latest())
                .singleElement()
                .satisfies(warning -> assertThat(warning.message()).contains("has been deleted"));
        assertThat(later.sourceMib()).isEqualTo(6);
    }
}
