package io.balefs.cache.chunk;

import io.balefs.util.Threads;
import io.github.bucket4j.Bucket;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.OptionalLong;
import java.util.concurrent.TimeUnit;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The limit that {@code --source-bandwidth} puts on one mount's background fetching. The limit is for all of a job's nodes
 * together, so each byte costs as many tokens as there are nodes. Any thread may call.
 */
public final class SourceBandwidth {
    public static final SourceBandwidth UNLIMITED = new SourceBandwidth(OptionalLong.empty(), () -> 1);

    /** The bucket cannot refill by more than a token in a nanosecond, so a token stands for several bytes. */
    private static final int TOKEN_BYTES = 1024;

    private static final long MAX_TOKENS_PER_SECOND = 1_000_000_000;

    /** An idle mount saves up for a tenth of a second. */
    private static final int BURSTS_PER_SECOND = 10;

    private static final int MAX_DEBT_SECONDS = 30;

    private final @Nullable Bucket bucket;
    private final long maxDebtTokens;
    private final IntSupplier nodes;

    public SourceBandwidth(OptionalLong bytesPerSecond, IntSupplier nodes) {
        long tokens = Math.max(1, Math.min(MAX_TOKENS_PER_SECOND, bytesPerSecond.orElse(0) / TOKEN_BYTES));
        this.bucket = bytesPerSecond.isEmpty()
                ? null
                : Bucket.builder()
                        .withNanosecondPrecision()
                        .addLimit(limit -> limit.capacity(Math.max(1, tokens / BURSTS_PER_SECOND))
                                .refillGreedy(tokens, Duration.ofSeconds(1)))
                        .build();
        maxDebtTokens = tokens * MAX_DEBT_SECONDS;
        this.nodes = nodes;
    }

    /** Whether everything that has been fetched so far is paid for. */
    public boolean hasRoom() {
        return bucket == null || bucket.getAvailableTokens() > 0;
    }

    /** Waits until this much may be fetched. */
    public void await(long bytes) throws InterruptedIOException {
        long waitNanos = charge(bytes);
        if (waitNanos > 0) {
            Threads.sleep(TimeUnit.NANOSECONDS.toMillis(waitNanos));
        }
    }

    /** Pays for a fetch that cannot wait, so that later fetches wait longer. Loading a model must not stop them for minutes. */
    void chargeWithoutWaiting(long bytes) {
        if (bucket != null && bucket.getAvailableTokens() > -maxDebtTokens) {
            charge(bytes);
        }
    }

    /** Returns in how many nanoseconds the fetch is paid off. */
    long charge(long bytes) {
        return bucket == null || bytes == 0
                ? 0
                : bucket.consumeIgnoringRateLimits((bytes * nodes.getAsInt() + TOKEN_BYTES - 1) / TOKEN_BYTES);
    }
}
