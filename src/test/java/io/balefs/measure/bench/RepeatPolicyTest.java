package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RepeatPolicyTest {
    @ParameterizedTest
    @CsvSource({
        // --repeats, --max-time in minutes, minutes a repeat, the repeat that settles the verdict, repeats made
        " ,   , 1,  1,  3",
        " ,   , 1,  6,  6",
        " ,   , 1,  99, 10",
        " ,   , 60, 99, 3",
        "2,   , 1,  99, 2",
        "5,   , 60, 1,  5",
        " , 30, 4,  99, 7",
        " , 30, 20, 99, 1",
        "5, 30, 1,  1,  5"
    })
    void repeatsGoOnUntilTheVerdictIsSettledOrTheTimeIsUp(
            Integer repeats, Integer maxMinutes, long minutes, int settledAt, int expected) {
        RepeatPolicy policy = RepeatPolicy.of(repeats, maxMinutes == null ? null : Duration.ofMinutes(maxMinutes));
        int done = 1;
        while (policy.wantsAnother(done, Duration.ofMinutes(done * minutes), done >= settledAt)) {
            done++;
        }
        assertThat(done).isEqualTo(expected);
    }
}
