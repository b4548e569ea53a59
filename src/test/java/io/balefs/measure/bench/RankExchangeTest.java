package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.util.TaskRank;
import io.balefs.util.Threads;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RankExchangeTest {
    @TempDir
    Path shared;

    private RankExchange join(int rank, int size) throws IOException {
        return RankExchange.join(new TaskRank(rank, size, "job"), shared.toString());
    }

    @Test
    void everyRankGetsAllTheValuesAndNothingIsLeftBehind() throws IOException {
        List<List<Integer>> gathered = Threads.together("rank", 3, rank -> () -> {
            try (RankExchange ranks = join(rank, 3)) {
                List<Integer> values = ranks.gather(10 * ranks.localRank(), Integer.class);
                ranks.finish();
                return values;
            }
        });
        assertThat(gathered).hasSize(3).containsOnly(List.of(0, 10, 20));
        assertThat(shared).isEmptyDirectory();
    }

    @Test
    void aRankThatLeavesEarlyStopsTheOthers() throws IOException {
        List<RankExchange> ranks = Threads.together("rank", 2, rank -> () -> join(rank, 2));
        try (RankExchange first = ranks.get(0)) {
            ranks.get(1).close();
            assertThatThrownBy(first::barrier).hasMessage("rank 1 has failed or been stopped");
        }
    }
}
