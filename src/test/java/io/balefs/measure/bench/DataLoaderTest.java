package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.ByteStrings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DataLoaderTest {
    private final LongAdder errors = new LongAdder();

    @TempDir
    Path root;

    @BeforeEach
    void writeFiles() throws IOException {
        Files.writeString(root.resolve("a"), "aaaaaaa");
        Files.writeString(root.resolve("b"), "bb");
        Files.writeString(root.resolve("c"), "c");
    }

    /** Returns the content of each batch of two samples. */
    private List<String> batches(long recordBytes, boolean skipsErrors, String... names) throws IOException {
        DataLoader.Input input =
                new DataLoader.Input(index -> root + "/" + names[index], skipsErrors, new LongAdder(), errors);
        Workload workload = new Workload(1, 1, 2, Duration.ZERO, recordBytes, false, 90, List.of());
        List<String> batches = new ArrayList<>();
        try (DataLoader loader = DataLoader.start(input, new ShuffleOrder(names.length, false, 1, 0, 1), workload, 0)) {
            for (DataLoader.Batch batch; (batch = loader.take(Long.MAX_VALUE)) != null; loader.release(batch)) {
                batches.add(ByteStrings.decode(batch.data().toArray(0, batch.bytes())));
            }
        }
        return batches;
    }

    @Test
    void eachFileIsASampleAndAnIncompleteBatchIsDropped() throws IOException {
        assertThat(batches(0, false, "a", "b", "c")).containsExactly("aaaaaaabb");
    }

    @Test
    void aShortRemainderJoinsTheLastRecordOfItsFile() throws IOException {
        assertThat(batches(2, false, "a", "b")).containsExactly("aaaa", "aaabb");
    }

    @Test
    void aFailedReadNamesTheFile() {
        assertThatThrownBy(() -> batches(0, false, "absent", "b"))
                .hasMessageContaining("cannot read " + root + "/absent");
    }

    @Test
    void aFailedReadIsCountedWhenErrorsAreSkipped() throws IOException {
        assertThat(batches(0, true, "absent", "b", "c")).containsExactly("bbc");
        assertThat(errors.sum()).isEqualTo(1);
    }
}
