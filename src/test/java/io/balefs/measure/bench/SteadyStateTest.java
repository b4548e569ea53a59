package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SteadyStateTest {
    /** A timeline with a point a second. Each stretch is "seconds x utilization / reads a second". */
    private static List<Trial.Point> timeline(String stretches) {
        List<Trial.Point> points = new ArrayList<>();
        for (String stretch : stretches.split(" ", -1)) {
            String[] parts = stretch.split("[x/]", -1);
            for (int i = 0; i < Integer.parseInt(parts[0]); i++) {
                points.add(new Trial.Point(
                        points.size() + 1,
                        Map.of(
                                Metric.UTILIZATION_PERCENT,
                                Double.valueOf(parts[1]),
                                Metric.SAMPLED_READS_PER_SECOND,
                                Double.valueOf(parts[2]))));
            }
        }
        return points;
    }

    @ParameterizedTest
    @CsvSource({
        "no start-up,                             100x90/500,                              0, 100",
        "imports and a last checkpoint,           30x0/0 100x90/500 20x0/0,                30, 130",
        "a start-up that is most of the run,      300x0/0 20x15/500,                       300, 320",
        "a burst of kernels during start-up,      5x0/1 1x100/0 60x0/0 100x90/500,         65, 166",
        "ranks that spin until one has listed,    60x87/0 100x40/500,                      60, 160",
        "a pause in the middle is no start-up,    10x0/0 50x90/500 30x0/0 50x90/500,       10, 140",
        "reading it all before training,          10x0/0 40x0/900 100x95/0,                50, 150",
        "no GPU,                                  30x0/0 100x0/500,                        30, 130",
        "no GPU and labels read early,            1x0/3 29x0/0 100x0/500,                  30, 130",
        "no GPU and computing after reading,      5x0/0 10x0/900 100x0/0,                  5, 115",
        "a GPU that only stirs,                   10x0/0 1x1/500 99x0/500,                 10, 110",
        "nothing seen,                            50x0/0,                                  0, 50"
    })
    void startUpIsLeftOut(String job, String stretches, double from, double to) {
        List<Trial.Point> timeline = timeline(stretches);
        SteadyState steady = SteadyState.of(timeline, timeline.size());
        assertThat(steady.fromSeconds()).as(job).isCloseTo(from, within(1.0));
        assertThat(steady.toSeconds()).as(job).isCloseTo(to, within(1.0));
    }

    @Test
    void nvmlsLagDoesNotShortenTheSteadyState() {
        // The job works from 10 s until it ends at 30 s, and NVML shows that 2 s late.
        assertThat(SteadyState.of(timeline("10x0/0 2x0/500 18x80/500 2x80/0"), 30)
                        .seconds())
                .isCloseTo(20, within(1e-9));
    }
}
