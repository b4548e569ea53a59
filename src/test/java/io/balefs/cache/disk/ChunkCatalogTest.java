package io.balefs.cache.disk;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.Fd;
import io.balefs.util.Clock;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.Path;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class ChunkCatalogTest {
    private CacheDirectory cache;
    private CacheQuota quota;
    private ChunkCatalog writer;
    private ChunkCatalog reader;

    @BeforeEach
    void open(@TempDir Path directory) throws IOException {
        cache = CacheDirectory.open(directory.toString());
        quota = CacheQuota.open(cache, CacheKey.NONE, OptionalLong.of(32 << 20), Clock.SYSTEM, new Warnings());
        writer = ChunkCatalog.open(cache, quota);
        reader = ChunkCatalog.open(cache, quota);
    }

    @AfterEach
    void close() {
        writer.close();
        reader.close();
        quota.close();
        cache.close();
    }

    private static CacheKey key(int number) {
        return CacheKey.NONE.with(new byte[0], number);
    }

    @Test
    void anotherInstanceFindsEveryEntryAsLevelsAreAdded() throws IOException {
        int count = 3000; // The first level holds 2,048 entries.
        for (int i = 0; i < count; i++) {
            writer.add(key(i), ChunkCatalog.location(1, i));
        }
        for (int i = 0; i < count; i++) {
            assertThat(reader.find(key(i))).isEqualTo(ChunkCatalog.location(1, i));
        }
        assertThat(reader.find(key(count))).isEqualTo(ChunkCatalog.NOWHERE);
    }

    @Test
    void removingAKeyRemovesAllOfItsEntriesAndNoOthers() throws IOException {
        writer.add(key(1), ChunkCatalog.location(1, 0));
        writer.add(key(1), ChunkCatalog.location(2, 0));
        writer.add(key(2), ChunkCatalog.location(2, 8));
        writer.remove(key(1));

        assertThat(reader.find(key(1))).isEqualTo(ChunkCatalog.NOWHERE);
        assertThat(reader.find(key(2))).isEqualTo(ChunkCatalog.location(2, 8));
    }

    @Test
    void anEntryOfAnEvictedSegmentIsNotFound() throws IOException {
        cache.data()
                .open(CacheUsageScan.segmentName(CacheKey.NONE, 1), Fd.O_RDWR | Fd.O_CREAT, 0600)
                .close();
        writer.add(key(1), ChunkCatalog.location(1, 0));
        assertThat(reader.find(key(1))).isNotEqualTo(ChunkCatalog.NOWHERE);

        quota.reserve(32 << 20, 32 << 20, Long.MAX_VALUE, ChunkCatalog.NO_SEGMENT, bytes -> {});
        assertThat(reader.find(key(1))).isNotEqualTo(ChunkCatalog.NOWHERE); // A hopeless request evicts nothing.
        cache.data().remove(CacheUsageScan.segmentName(CacheKey.NONE, 1));
        quota.makeRoomForIndex();
        assertThat(reader.find(key(1))).isEqualTo(ChunkCatalog.NOWHERE);
    }
}
