package io.balefs.vfs.freshness;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.util.Await;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

final class StallGuardTest {
    private static final long LONG_WAIT_NANOS = TimeUnit.MINUTES.toNanos(1);

    private final Warnings warnings = new Warnings();
    private final CompletableFuture<String> answer = new CompletableFuture<>();

    private StallGuard newGuard(long stallNanos) {
        return new StallGuard(Threads.pool("test-check", 1, 1), stallNanos, warnings);
    }

    @Test
    void aCheckThatEndsInTimeGivesItsResultOrItsError() throws IOException {
        try (StallGuard guard = newGuard(LONG_WAIT_NANOS)) {
            assertThat(guard.attempt("key", String.class, () -> "answer")).isEqualTo("answer");
            assertThatThrownBy(() -> guard.attempt("key", String.class, () -> {
                        throw new ErrnoException(Errno.EACCES);
                    }))
                    .hasMessageContaining("Permission denied");
            assertThat(guard.isStalled()).isFalse();
        }
    }

    @Test
    void duringAStallNobodyWaitsAndEqualChecksShareOneCall() throws IOException {
        AtomicInteger calls = new AtomicInteger();
        IoSupplier<String> check = () -> {
            calls.incrementAndGet();
            return Threads.await(answer);
        };
        try (StallGuard guard = newGuard(0)) {
            assertThat(guard.attempt("key", String.class, check)).isNull();
            assertThat(guard.isStalled()).isTrue();
            BlockingPolicy.NEVER.setForThread();
            try {
                assertThat(guard.attempt("key", String.class, check)).isNull();
            } finally {
                BlockingPolicy.UNBOUNDED.setForThread();
            }
            answer.complete("answer");
            Await.until("the stall is over", () -> !guard.isStalled());
        }
        assertThat(calls).hasValue(1);
        assertThat(warnings.latest()).extracting(Warnings.Warning::kind).containsExactly("source_stalled");
    }

    @Test
    void aClosedGuardRunsNoCheck() throws IOException {
        StallGuard guard = newGuard(LONG_WAIT_NANOS);
        guard.close();
        assertThat(guard.attempt("key", String.class, () -> "answer")).isNull();
    }
}
