package io.balefs.cache.prefetch;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.FakeOrigin;
import io.balefs.cache.chunk.Blob;
import io.balefs.util.MemoryBudget;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

final class SequentialReadDetectorTest {
    private final SequentialReadDetector detector = new SequentialReadDetector(6, new MemoryBudget().newShare());
    private final Blob file = new FakeOrigin().blob("file", 100, Blob.Kind.LARGE_FILE);

    private List<Integer> readChunks(int... indexes) {
        List<Integer> ahead = new ArrayList<>();
        for (int index : indexes) {
            ahead.add(detector.noteRead(file.chunk(index), Blob.CHUNK_BYTES));
        }
        return ahead;
    }

    @Test
    void theWindowGrowsWithTheRunUpToItsLimit() {
        assertThat(readChunks(0, 1, 2, 3)).containsExactly(2, 4, 6, 6);
    }

    @Test
    void whereRunsAreShortTheWindowIsAQuarterOfTheRun() {
        detector.expectShortRuns();
        assertThat(readChunks(0, 1, 2, 3, 4, 5, 6, 7)).containsExactly(0, 0, 0, 1, 1, 1, 1, 2);
    }

    @Test
    void aBackwardReaderIsFollowedBackwards() {
        assertThat(readChunks(50, 49, 48)).containsExactly(2, -4, -6);
    }

    @Test
    void interleavedReadersHaveSeparateRuns() {
        assertThat(readChunks(0, 50, 1, 51)).containsExactly(2, 2, 4, 4);
    }

    @Test
    void onlyTheReadThatCoversHalfOfAChunkAsksForMore() {
        List<Integer> ahead = new ArrayList<>();
        for (int i = 0; i < 5; i++) {
            ahead.add(detector.noteRead(file.chunk(0), Blob.CHUNK_BYTES / 4));
        }
        assertThat(ahead).containsExactly(0, 2, 0, 0, 0);
    }
}
