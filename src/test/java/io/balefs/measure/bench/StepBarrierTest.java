package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.balefs.util.Threads;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import org.junit.jupiter.api.Test;

class StepBarrierTest {
    /**
     * An accelerator whose steps take 10, and whose batch is {@code late} at every other step from {@code first} on.
     */
    private static double utilization(StepBarrier barrier, long origin, int first, long late) throws IOException {
        StepClock clock = new StepClock(10_000_000_000L);
        long met = origin;
        for (int step = 0; step <= 100; step++) {
            long end = clock.begin(met + (step % 2 == first ? late * 1_000_000_000L : 0)) + 10_000_000_000L;
            clock.end(end);
            met = barrier.meet(end);
            clock.meet(met);
        }
        assertThat(barrier.meet(StepBarrier.ENDED)).isEqualTo(StepBarrier.ENDED);
        assertThat(clock.dataWaitPercent()).isCloseTo(100 - clock.utilizationPercent(), within(1e-6));
        return clock.utilizationPercent();
    }

    @Test
    void acceleratorsThatStallInTurnAllLoseEveryStall() throws IOException {
        StepBarrier barrier = new StepBarrier(2, new RankLink(true, List.of()));
        long origin = System.nanoTime();
        assertThat(Threads.together("test", 2, i -> () -> utilization(barrier, origin, i, 10)))
                .containsExactly(50.0, 50.0);
    }

    @Test
    void aStarvedRankHoldsUpTheOthers() throws IOException {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        try (ServerSocket listener = new ServerSocket(0, 1, loopback);
                Socket calling = new Socket(loopback, listener.getLocalPort());
                Socket called = listener.accept()) {
            List<Double> both = Threads.together("test", 2, rank -> () -> {
                StepBarrier barrier =
                        new StepBarrier(1, new RankLink(rank == 0, List.of(rank == 0 ? called : calling)));
                return utilization(barrier, System.nanoTime(), 0, 60L * rank);
            });
            assertThat(both).allSatisfy(percent -> assertThat(percent).isCloseTo(25, within(0.5)));

            calling.shutdownOutput();
            assertThatThrownBy(() -> new RankLink(true, List.of(called)).largest(0))
                    .hasMessageContaining("another rank has failed");
        }
    }

    @Test
    void anAcceleratorThatRunsOutOfBatchesEndsTheTrialForAll() throws IOException {
        StepBarrier barrier = new StepBarrier(3, new RankLink(true, List.of()));
        assertThat(Threads.together("test", 3, i -> () -> barrier.meet(i == 0 ? StepBarrier.ENDED : 5)))
                .containsOnly(StepBarrier.ENDED);
        assertThat(barrier.meet(StepBarrier.ENDED)).isEqualTo(StepBarrier.ENDED);
    }
}
