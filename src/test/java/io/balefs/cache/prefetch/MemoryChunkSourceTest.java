package io.balefs.cache.prefetch;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.FakeOrigin;
import io.balefs.cache.ShiftedClock;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.OriginChunkSource;
import io.balefs.cache.chunk.SourceBandwidth;
import io.balefs.cache.prefetch.PrefetchScheduler.Priority;
import io.balefs.cache.prefetch.PrefetchScheduler.Queue;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
final class MemoryChunkSourceTest {
    private final FakeOrigin origin = new FakeOrigin();
    private final Blob.Chunk chunk =
            origin.blob("file", 2, Blob.Kind.LARGE_FILE).chunk(1);
    private final ChunkBufferPool pool = new ChunkBufferPool(3, 1, new ShiftedClock());
    private final MemoryChunkSource memory =
            new MemoryChunkSource(pool, new OriginChunkSource(SourceBandwidth.UNLIMITED));
    private final PrefetchScheduler scheduler = PrefetchScheduler.start(1, 1);
    private final AtomicInteger skipped = new AtomicInteger();
    private final NativeBuffer buffer = NativeBuffer.allocate(Blob.SLACK_BYTES + 8);

    /** This queue accepts tasks and never runs them. */
    private final Queue blocked = scheduler.newQueue(Priority.READAHEAD, 0, 4);

    @AfterEach
    void close() {
        scheduler.close();
        pool.close();
        buffer.close();
    }

    @Test
    void aReaderRunsALoadThatItsQueueHasDropped() throws IOException {
        memory.startLoad(chunk, false, blocked, skipped::incrementAndGet);
        blocked.close();
        assertThat(pool.leasedBuffers()).isZero();
        assertThat(memory.readLocal(chunk, 8, buffer, 0, 8)).isFalse();

        memory.readRemote(chunk, 8, buffer, 0, 8);
        assertThat(buffer.bytes().getLong(0)).isEqualTo(chunk.start() + 8);
        assertThat(memory.readLocal(chunk, 16, buffer, 0, 8)).isTrue();
        assertThat(origin.chunkReads).hasSize(1);
        assertThat(origin.rangeReads).isEmpty();
        assertThat(skipped).hasValue(0);
    }

    @Test
    void everyLoadThatFetchesNothingIsReportedOnce() throws IOException {
        memory.startLoad(chunk, false, blocked, skipped::incrementAndGet);
        memory.startLoad(chunk, false, blocked, skipped::incrementAndGet);
        assertThat(skipped).as("a duplicate").hasValue(1);

        blocked.close();
        memory.startLoad(chunk.blob().chunk(0), false, blocked, skipped::incrementAndGet);
        assertThat(skipped).as("a refusal by the queue").hasValue(2);

        pool.close();
        memory.readRemote(chunk, 0, buffer, 0, 8);
        assertThat(skipped).as("no buffer").hasValue(3);
        assertThat(origin.rangeReads).containsExactly(chunk.start());
    }
}
