package io.balefs.cache.disk;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.cache.FakeOrigin;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.ChunkSource;
import io.balefs.cache.chunk.OriginChunkSource;
import io.balefs.cache.chunk.Peers;
import io.balefs.cache.chunk.SourceBandwidth;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.Path;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The disk link in front of the origin link. */
final class DiskChunkSourceTest {
    private final FakeOrigin origin = new FakeOrigin();
    private final Chunk chunk = origin.blob("file", 2, Blob.Kind.LARGE_FILE).chunk(1);
    private final NativeBuffer buffer = NativeBuffer.allocate(Blob.CHUNK_BYTES + Blob.SLACK_BYTES);
    private CacheDirectory cache;
    private DiskChunkStore store;
    private ChunkSource chain;

    @BeforeEach
    void open(@TempDir Path directory) throws IOException {
        cache = CacheDirectory.open(directory.toString());
        store = DiskChunkStore.open(
                cache,
                new CacheKey(7, 7),
                OptionalLong.of(64 << 20),
                Peers.NONE,
                new MemoryBudget().newShare(),
                Clock.SYSTEM,
                new Warnings());
        chain = new DiskChunkSource(store, new OriginChunkSource(SourceBandwidth.UNLIMITED));
    }

    @AfterEach
    void close() {
        store.close();
        cache.close();
        buffer.close();
    }

    private boolean isClaimed() throws IOException {
        try (CacheQuota other =
                CacheQuota.open(cache, CacheKey.NONE, OptionalLong.of(64 << 20), Clock.SYSTEM, new Warnings())) {
            return other.locks().isHeldElsewhere(chunk.key().lockPosition());
        }
    }

    @Test
    void aChunkIsClaimedUntilItIsStoredAndThenComesFromDisk() throws IOException {
        try (ChunkSource.Fetched fetched = chain.fetch(chunk, buffer, ChunkSource.Purpose.WARM)) {
            assertThat(isClaimed()).isTrue();
            assertThat(store.contains(chunk)).isFalse();
            assertThat(fetched.store()).isTrue();
        }
        assertThat(isClaimed()).isFalse();

        assertThat(chain.readLocal(chunk, 80, buffer, 0, 8)).isTrue();
        assertThat(buffer.bytes().getLong(0)).isEqualTo(chunk.start() + 80);
        try (ChunkSource.Fetched again = chain.fetch(chunk, buffer, ChunkSource.Purpose.WARM)) {
            assertThat(again.storeIfRoom()).isTrue();
        }
        assertThat(buffer.bytes().getLong(0)).isEqualTo(chunk.start());
        assertThat(origin.chunkReads).hasSize(1);
        assertThat(store.storedBytes()).isEqualTo(chunk.length());
    }

    @Test
    void aFailedFetchReleasesItsClaim() throws IOException {
        origin.failsChunks = true;
        assertThatThrownBy(() -> chain.fetch(chunk, buffer, ChunkSource.Purpose.WARM))
                .isInstanceOf(ErrnoException.class);
        assertThat(isClaimed()).isFalse();
    }

    @Test
    void aRangeIsPassedOnAndNotStored() throws IOException {
        assertThat(chain.readLocal(chunk, 8, buffer, 0, 8)).isFalse();
        chain.readRemote(chunk, 8, buffer, 0, 8);

        assertThat(origin.rangeReads).containsExactly(chunk.start() + 8);
        assertThat(store.storedBytes()).isZero();
    }
}
