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

    private static void answerCheapRequests(ReaderParking.ReaderState state) {
        for (int i = 0; i < ReaderParking.CHEAP_REQUESTS_BEFORE_PARKING; i++) {
            state.begin(true);
            state.end();
        }
    }

    /** The thread ends when it is unparked. */
    private Thread parkedReader() throws IOException {
        Thread thread = Threads.start("test", () -> answerCheapRequests(parking.register(false)));
        Await.until("the reader parks", () -> thread.getState() == Thread.State.WAITING);
        return thread;
    }

    @Test
    void theLastFreeReaderNeverParks() {
        ReaderParking.ReaderState busy = parking.register(false);
        ReaderParking.ReaderState last = parking.register(false);
        busy.begin(false);

        answerCheapRequests(last);
        parking.poll();
        assertThat(parking.poll()).isTrue();
    }

    @Test
    void aParkedReaderIsUnparkedWhenTheLastFreeReaderStartsOnSomethingLong() throws IOException {
        ReaderParking.ReaderState last = parking.register(false);
        Thread parked = parkedReader();

        last.begin(false);
        Await.until("the parked reader is unparked", () -> !parked.isAlive());
    }

    @Test
    void aParkedReaderIsUnparkedWhenTheLastFreeReaderIsStuckInACheapRequest() throws IOException {
        ReaderParking.ReaderState last = parking.register(false);
        Thread parked = parkedReader();
        last.begin(true);

        assertThat(parking.poll()).as("a request was taken").isTrue();
        assertThat(parking.poll()).as("nothing has moved since").isFalse();
        Await.until("the parked reader is unparked", () -> !parked.isAlive());
        assertThat(parking.poll()).isTrue();
    }

    @Test
    void aThreadThatIsBusyAtEveryPollCountsForAsLongAsItMovesOn() {
        ReaderParking.ReaderState only = parking.register(false);
        for (int i = 0; i < 3; i++) {
            only.begin(false);
            assertThat(parking.poll()).isTrue();
            only.end();
        }
    }
}
