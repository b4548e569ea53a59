package io.balefs.cache.disk;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class SegmentsTest {
    private static final int MIB = 1 << 20;
    private static final CacheKey SOURCE = new CacheKey(7, 7);

    private final NativeBuffer buffer = NativeBuffer.allocate(MIB);
    private CacheDirectory cache;
    private CacheQuota quota;
    private Segments segments;

    @BeforeEach
    void open(@TempDir Path directory) throws IOException {
        cache = CacheDirectory.open(directory.toString());
        quota = CacheQuota.open(cache, SOURCE, OptionalLong.of(16 * MIB), Clock.SYSTEM, new Warnings());
        segments = new Segments(cache, SOURCE, quota, false);
    }

    @AfterEach
    void close() throws IOException {
        segments.close();
        quota.close();
        cache.close();
        buffer.close();
    }

    @Test
    void smallRecordsArePackedAndLargeRecordsAreAligned() throws IOException {
        assertThat(segments.append(buffer, 100)).isEqualTo(ChunkCatalog.location(1, 0));
        assertThat(segments.append(buffer, 100)).isEqualTo(ChunkCatalog.location(1, 100));
        assertThat(segments.append(buffer, MIB)).isEqualTo(ChunkCatalog.location(1, 4096));
    }

    @Test
    void twoMountsWriteToTheirOwnSegmentsAndReadEachOthers() throws IOException {
        buffer.bytes().putLong(8, 42);
        long location = segments.append(buffer, 16);
        try (Segments other = new Segments(cache, SOURCE, quota, false)) {
            assertThat(ChunkCatalog.segmentOf(other.append(buffer, 16))).isEqualTo(2);
            assertThat(other.read(location, 8, buffer, 0, 8)).isTrue();
            assertThat(buffer.bytes().getLong(0)).isEqualTo(42);
            assertThat(other.read(ChunkCatalog.location(9, 0), 0, buffer, 0, 8)).isFalse();
        }
    }

    @Test
    void aFullCacheRefusesRecordsUntilSomeAreOutOfUse() throws IOException {
        int stored = 0;
        while (stored < 20 && segments.append(buffer, MIB) != ChunkCatalog.NOWHERE) {
            stored++;
        }
        assertThat(stored).isEqualTo(14);

        assertThat(segments.makeRoom(MIB, Long.MAX_VALUE)).isTrue();
        assertThat(segments.append(buffer, MIB)).isNotEqualTo(ChunkCatalog.NOWHERE);
        assertThat(quota.usage().totalBytes()).isLessThanOrEqualTo(16 * MIB);
    }

    @Test
    void closingGivesBackTheUnusedReservation() throws IOException {
        Path file = Path.of(
                cache.path(), "data-v1", CacheUsageScan.segmentName(SOURCE, 1).toString());
        try (Segments ending = new Segments(cache, SOURCE, quota, false)) {
            ending.append(buffer, 100);
            assertThat(Files.size(file)).isEqualTo(4 * MIB);
        }
        assertThat(Files.size(file)).isEqualTo(100);
    }
}
