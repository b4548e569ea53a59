package io.balefs.fuse;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Await;
import io.balefs.sys.Threads;
import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
final class ListenersTest {
    private final Listeners listeners = new Listeners(1);

    private static void answerTrifles(Listeners.Shift shift) {
        for (int i = 0; i < Listeners.TRIFLES_BEFORE_RESTING; i++) {
            shift.begin(true);
            shift.end();
        }
    }

    /** The thread ends when it is called back. */
    private Thread restingThread() throws IOException {
        Thread thread = Threads.start("test", () -> answerTrifles(listeners.join(false)));
        Await.until("the thread rests", () -> thread.getState() == Thread.State.WAITING);
        return thread;
    }

    @Test
    void theLastFreeThreadNeverRests() {
        Listeners.Shift occupied = listeners.join(false);
        Listeners.Shift last = listeners.join(false);
        occupied.begin(false);

        answerTrifles(last);
        listeners.poll();
        assertThat(listeners.poll()).isTrue();
    }

    @Test
    void aRestingThreadIsCalledWhenTheLastListenerStartsOnSomethingLong() throws IOException {
        Listeners.Shift last = listeners.join(false);
        Thread resting = restingThread();

        last.begin(false);
        Await.until("the resting thread is called", () -> !resting.isAlive());
    }

    @Test
    void aRestingThreadIsCalledWhenTheLastListenerIsStuckInACheapRequest() throws IOException {
        Listeners.Shift last = listeners.join(false);
        Thread resting = restingThread();
        last.begin(true);

        assertThat(listeners.poll()).as("a request was taken").isTrue();
        assertThat(listeners.poll()).as("nothing has moved since").isFalse();
        Await.until("the resting thread is called", () -> !resting.isAlive());
        assertThat(listeners.poll()).isTrue();
    }

    @Test
    void aThreadThatIsBusyAtEveryPollCountsForAsLongAsItMovesOn() {
        Listeners.Shift only = listeners.join(false);
        for (int i = 0; i < 3; i++) {
            only.begin(false);
            assertThat(listeners.poll()).isTrue();
            only.end();
        }
    }
}
