package io.balefs.control;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.control.GpuSource.Reading;
import io.balefs.util.Await;
import io.balefs.util.UserError;
import io.balefs.vfs.FakeClock;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

final class GpuWatcherTest {
    private final FakeClock clock = new FakeClock();
    private final List<String> warnings = new CopyOnWriteArrayList<>();
    private final HangingDriver driver = new HangingDriver();
    private GpuWatcher watcher;

    /** Each reading hangs until the test gives an answer. */
    private static final class HangingDriver implements GpuSource {
        private final Semaphore answers = new Semaphore(0);
        private final AtomicInteger readingsBegun = new AtomicInteger();
        private volatile List<Reading> answer = List.of();
        private volatile boolean closed;

        @Override
        public List<Reading> read() {
            readingsBegun.incrementAndGet();
            answers.acquireUninterruptibly();
            return answer;
        }

        /** Returns once the watcher has taken the answer and hangs again. */
        void answer(Reading... readings) throws IOException {
            Await.until("the watcher reads", () -> readingsBegun.get() > 0);
            int before = readingsBegun.get();
            answer = List.of(readings);
            answers.release();
            Await.until("the watcher reads again", () -> readingsBegun.get() > before);
        }

        @Override
        public void close() {
            closed = true;
        }
    }

    private void watch(GpuSource.Opener opener) {
        watcher = new GpuWatcher(opener, warnings::add, clock, Duration.ofMillis(1));
        watcher.start();
    }

    private static Reading gpu(String uuid, Double utilizationPercent, Double powerWatts) {
        return new Reading(uuid, "model", utilizationPercent, null, null, powerWatts);
    }

    @AfterEach
    void closingDoesNotWaitForTheDriver() throws IOException {
        watcher.close();
        assertThat(driver.closed).isFalse();

        driver.answers.release();
        Await.until("the driver is closed once it answers", () -> driver.closed);
    }

    @Test
    void eachGpuHasTheMeansOfWhatCouldBeRead() throws IOException {
        watch(problems -> driver);

        driver.answer(gpu("a", 100.0, 300.0), gpu("b", null, null));
        driver.answer(gpu("a", 50.0, null), gpu("b", null, 70.0));

        assertThat(watcher.means()).containsExactlyInAnyOrder(gpu("a", 75.0, 300.0), gpu("b", null, 70.0));
    }

    @Test
    void theReadingsOfADriverThatHangsDisappearUntilItAnswersAgain() throws IOException {
        watch(problems -> driver);
        driver.answer(gpu("a", 100.0, 300.0));

        clock.advance(GpuWatcher.WINDOW);
        assertThat(watcher.means()).isEmpty();

        driver.answer(gpu("a", 20.0, 90.0));
        assertThat(watcher.means()).containsExactly(gpu("a", 20.0, 90.0));
    }

    @Test
    void aDriverThatComesLateIsFoundAndItsAbsenceIsReportedOnce() throws IOException {
        AtomicInteger attempts = new AtomicInteger();
        watch(problems -> {
            if (attempts.incrementAndGet() < 3) {
                throw new UserError("no driver");
            }
            return driver;
        });

        driver.answer(gpu("a", 100.0, 300.0));

        assertThat(watcher.means()).hasSize(1);
        assertThat(warnings).containsExactly("no driver");
    }
}
