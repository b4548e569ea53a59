package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

final class SingleFlightTest {
    private final SingleFlight<String, String> flight = new SingleFlight<>();
    private final List<Runnable> queue = new ArrayList<>();

    @AfterEach
    void restorePolicy() {
        BlockingPolicy.UNBOUNDED.setForThread();
    }

    @Test
    void aSecondCallerWaitsForTheFirstCallersResult() throws IOException {
        FutureTask<String> second = new FutureTask<>(() -> flight.share("key", () -> "second"));
        String first = flight.share("key", () -> {
            Thread thread = Threads.start("test", second);
            Await.until("the second caller waits", () -> thread.getState() == Thread.State.WAITING);
            assertThat(flight.share("other key", () -> "other")).isEqualTo("other");
            return "first";
        });
        assertThat(first).isEqualTo("first").isEqualTo(Threads.await(second));
        assertThat(flight.share("key", () -> "third")).isEqualTo("third");
        assertThat(flight.find("key")).isNull();
    }

    @Test
    void sharedWorkRunsOnTheThreadThatBroughtIt() throws IOException {
        List<Boolean> results = Threads.together("test", 4, task -> () -> {
            Thread caller = Thread.currentThread();
            boolean stayed = true;
            for (int i = 0; i < 5000; i++) {
                stayed &= flight.share("key", () -> caller.equals(Thread.currentThread()) ? "stayed" : "moved")
                        .equals("stayed");
            }
            return stayed;
        });
        assertThat(results).containsOnly(true);
    }

    @Test
    void aFailureReachesItsCallerUnchangedAndIsNotKept() {
        IOException failure = new IOException("failed");
        OutOfMemoryError error = new OutOfMemoryError("pretended");
        assertThatThrownBy(() -> flight.share("key", () -> {
                    throw failure;
                }))
                .isSameAs(failure);
        assertThatThrownBy(() -> flight.share("key", () -> {
                    throw error;
                }))
                .isSameAs(error);
        assertThat(flight.find("key")).isNull();
    }

    @Test
    void aCallerTakesOverAQueuedCallWhichThenDoesNotRunAgain() throws IOException {
        List<String> runs = new ArrayList<>();
        SingleFlight.Call<String> call = flight.start("key", queue::add, () -> "queued " + runs.add("run"));
        assertThat(flight.start("key", queue::add, () -> "second")).isSameAs(call);
        assertThat(flight.share("key", () -> "third")).isEqualTo("queued true");

        SingleFlight.Call<String> next = flight.start("key", queue::add, () -> "next");
        queue.get(0).run();
        assertThat(runs).hasSize(1);
        assertThat(flight.find("key")).isSameAs(next);
    }

    @Test
    void aRefusedCallFreesItsKey() {
        assertThat(flight.start("key", call -> false, () -> "refused")).isNull();
        assertThat(flight.find("key")).isNull();
    }

    @Test
    void aThreadThatMayNotBlockNeverJoinsACall() throws IOException {
        assertThat(flight.start("key", queue::add, () -> "queued")).isNotNull();
        BlockingPolicy.BOUNDED.setForThread();
        assertThatThrownBy(() -> flight.share("key", () -> "own"))
                .isInstanceOf(BlockingPolicy.WouldBlockException.class);
        assertThat(flight.shareIfMayBlock("key", () -> "own")).isEqualTo("own");
    }
}
