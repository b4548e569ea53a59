package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ShuffleOrderTest {
    @ParameterizedTest
    @ValueSource(ints = {1, 2, 5, 64, 1000, 4097})
    void readersTogetherGetEachFileOnce(int files) {
        IntStream all = IntStream.range(0, 3)
                .flatMap(reader -> Arrays.stream(new ShuffleOrder(files, true, 1, reader, 3).next(files)));
        assertThat(all.sorted().toArray()).isEqualTo(IntStream.range(0, files).toArray());
    }

    @Test
    void eachEpochHasAnotherOrder() {
        ShuffleOrder order = new ShuffleOrder(1000, true, 2, 0, 1);
        assertThat(order.next(1000))
                .isNotEqualTo(order.next(1000))
                .isNotEqualTo(IntStream.range(0, 1000).toArray());
        assertThat(order.next(1)).isEmpty();
    }
}
