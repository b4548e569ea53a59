package io.balefs.pack.work;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.util.Threads;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

class OrderedExecutorTest {
    @Test
    @Timeout(60)
    void resultsAreTakenInTheOrderOfSubmissionAlthoughALaterTaskEndsFirst() throws IOException {
        CompletableFuture<String> first = new CompletableFuture<>();
        List<String> taken = new ArrayList<>();
        try (OrderedExecutor executor = OrderedExecutor.start(2, 8)) {
            executor.submit(() -> Threads.await(first), taken::add);
            executor.submit(() -> "second", taken::add);
            executor.submit(() -> first.complete("first")); // starts only once the second task has ended
            executor.finish();
        }
        assertThat(taken).containsExactly("first", "second");
    }

    @Test
    void aFullBacklogMakesSubmitTakeTheOldestResult() throws IOException {
        List<Integer> taken = new ArrayList<>();
        try (OrderedExecutor executor = OrderedExecutor.start(2, 3)) {
            for (int number : List.of(0, 1, 2, 3, 4)) {
                executor.submit(() -> number, taken::add);
            }
            assertThat(taken).containsExactly(0, 1, 2);
        }
    }

    @Test
    void aFailureIsThrownToTheCaller() throws IOException {
        IOException failure = new IOException("failed");
        try (OrderedExecutor executor = OrderedExecutor.start(2, 8)) {
            executor.submit(() -> {
                throw failure;
            });
            assertThatThrownBy(executor::finish).isSameAs(failure);
        }
    }
}
