package io.balefs.writable;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.util.Await;
import io.balefs.util.BlockingPolicy;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

final class BoundedLookupsTest {
    private static final Link LINK = new Link(1, Name.of("data"));
    private static final Entry FOUND = Entry.absent(0);

    private final List<Entry> discarded = new CopyOnWriteArrayList<>();

    @AfterEach
    void restoreBlockingPolicy() {
        BlockingPolicy.UNBOUNDED.setForThread();
    }

    @Test
    void aSourceThatAnswersGivesItsResultsAndErrors() throws IOException {
        try (BoundedLookups lookups = BoundedLookups.start(Duration.ofMinutes(1), discarded::add)) {
            ErrnoException failure = new ErrnoException(Errno.EIO);
            assertThat(lookups.attempt(LINK, () -> FOUND)).isSameAs(FOUND);
            assertThatThrownBy(() -> lookups.attempt(LINK, () -> {
                        throw failure;
                    }))
                    .isSameAs(failure);
            assertThat(discarded).isEmpty();
        }
    }

    @Test
    void duringAStallNobodyWaitsOrAsksAgainAndTheLateResultIsDiscarded() throws IOException {
        Semaphore gate = new Semaphore(0);
        AtomicInteger asked = new AtomicInteger();
        IoSupplier<Entry> stalling = () -> {
            asked.incrementAndGet();
            gate.acquireUninterruptibly();
            return FOUND;
        };
        try (BoundedLookups lookups = BoundedLookups.start(Duration.ofMillis(10), discarded::add)) {
            assertThat(lookups.attempt(LINK, stalling)).isNull();
            BlockingPolicy.NEVER.setForThread();
            assertThat(lookups.attempt(LINK, stalling)).isNull();

            gate.release(2);
            Await.until("the late result is discarded", () -> discarded.equals(List.of(FOUND)));
            assertThat(asked).hasValue(1);
            assertThatThrownBy(() -> lookups.attempt(LINK, stalling))
                    .as("callers wait for the source again")
                    .isInstanceOf(BlockingPolicy.WouldBlockException.class);
        }
    }
}
