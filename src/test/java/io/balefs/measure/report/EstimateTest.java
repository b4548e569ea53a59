package io.balefs.measure.report;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import java.util.List;
import org.junit.jupiter.api.Test;

class EstimateTest {
    @Test
    void aMeanHasStudentsInterval() {
        // The standard error is 1 / sqrt(3), and t for two degrees of freedom is 4.3027.
        assertThat(Estimate.of(List.of(1.0, 2.0, 3.0)).high()).isCloseTo(2 + 4.3027 / Math.sqrt(3), within(1e-4));
        assertThat(Estimate.of(List.of(5.0))).isEqualTo(new Estimate(5, null, null));
    }

    @Test
    void aDifferenceHasWelchsInterval() {
        // Equal variances and sizes give four degrees of freedom, for which t is 2.7764.
        Estimate difference = Estimate.difference(List.of(1.0, 2.0, 3.0), List.of(4.0, 5.0, 6.0));
        assertThat(difference.low()).isCloseTo(3 - 2.7764 * Math.sqrt(2.0 / 3), within(1e-4));
        assertThat(difference.sign(1)).isEqualTo(1);
        assertThat(Estimate.difference(List.of(1.0, 9.0), List.of(4.0, 12.0)).sign(1))
                .isZero();
    }
}
