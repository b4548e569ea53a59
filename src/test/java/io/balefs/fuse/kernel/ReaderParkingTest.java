package io.balefs.fuse.kernel;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.util.Await;
import io.balefs.util.Threads;
import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
final class ReaderParkingTest {
    private final ReaderParking parking = new ReaderParking(1);

    private static void answerTrifles(ReaderParking.ReaderState state) {
        for (int i = 0; i < ReaderParking.TRIFLES_BEFORE_RESTING; i++) {
            state.begin(true);
            state.end();
        }
    }

    /** The thread ends when it is called back. */
    private Thread restingThread() throws IOException {
        Thread thread = Threads.start("test", () -> answerTrifles(parking.join(false)));
        Await.until("the thread rests", () -> thread.getState() == Thread.State.WAITING);
        return thread;
    }

    @Test
    void theLastFreeThreadNeverRests() {
        ReaderParking.ReaderState occupied = parking.join(false);
        ReaderParking.ReaderState last = parking.join(false);
        occupied.begin(false);

        answerTrifles(last);
        parking.poll();
        assertThat(parking.poll()).isTrue();
    }

    @Test
    void aRestingThreadIsCalledWhenTheLastListenerStartsOnSomethingLong() throws IOException {
        ReaderParking.ReaderState last = parking.join(false);
        Thread resting = restingThread();

        last.begin(false);
        Await.until("the resting thread is called", () -> !resting.isAlive());
    }

    @Test
    void aRestingThreadIsCalledWhenTheLastListenerIsStuckInACheapRequest() throws IOException {
        ReaderParking.ReaderState last = parking.join(false);
        Thread resting = restingThread();
        last.begin(true);

        assertThat(parking.poll()).as("a request was taken").isTrue();
        assertThat(parking.poll()).as("nothing has moved since").isFalse();
        Await.until("the resting thread is called", () -> !resting.isAlive());
        assertThat(parking.poll()).isTrue();
    }

    @Test
    void aThreadThatIsBusyAtEveryPollCountsForAsLongAsItMovesOn() {
        ReaderParking.ReaderState only = parking.join(false);
        for (int i = 0; i < 3; i++) {
            only.begin(false);
            assertThat(parking.poll()).isTrue();
            only.end();
        }
    }
}
