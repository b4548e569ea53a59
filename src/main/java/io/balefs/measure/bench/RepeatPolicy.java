package io.balefs.measure.bench;

import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.time.Duration;
import java.util.Objects;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * How often a benchmark repeats its trials. A repeat that has begun always runs to its end.
 *
 * @param always the repeats that are made however long they take
 * @param least the repeats that are made even if the verdict is settled, as far as they fit in {@code maxTime}
 * @param maxTime further repeats are made while the verdict is unsettled and the next one is expected to end by then
 */
public record RepeatPolicy(int always, int least, Duration maxTime) {
    private static final int DEFAULT_REPEATS = 3;
    private static final Duration DEFAULT_MAX_TIME = Duration.ofMinutes(10);

    /** One repeat of all the trials. {@code title} names the repeat in lines of progress. */
    interface Repeat {
        void run(String title) throws IOException;
    }

    /** The policy for the options {@code --repeats} and {@code --max-time}, either of which may be absent. */
    public static RepeatPolicy of(@Nullable Integer repeats, @Nullable Duration maxTime) {
        int least = Objects.requireNonNullElse(repeats, DEFAULT_REPEATS);
        if (maxTime != null) {
            return new RepeatPolicy(1, least, maxTime);
        }
        return new RepeatPolicy(least, least, repeats == null ? DEFAULT_MAX_TIME : Duration.ZERO);
    }

    /** Runs the repeats on all ranks, which follow the first rank's clock. */
    void run(BenchContext bench, Repeat repeat, BooleanSupplier isSettled) throws IOException {
        long startNanos = System.nanoTime();
        for (int done = 1; ; done++) {
            repeat.run(
                    "Repeat " + done + (done <= least ? " of " + least : ", to settle the verdict (see --max-time)"));
            boolean settled = isSettled.getAsBoolean();
            boolean again = wantsAnother(done, Duration.ofNanos(System.nanoTime() - startNanos), settled);
            if (!bench.ranks().gather(again, Boolean.class).get(0)) {
                bench.report().findings.put("settled", settled);
                bench.report().findings.put("repeats", done);
                if (!settled && !maxTime.isZero() && bench.ranks().isFirst()) {
                    bench.report()
                            .note("The verdict was not settled when the time for repeats ran out; --max-time is "
                                    + HumanFormat.duration(maxTime.toMillis() / 1e3) + ".");
                }
                return;
            }
        }
    }

    boolean wantsAnother(int done, Duration elapsed, boolean settled) {
        boolean fits = elapsed.plus(elapsed.dividedBy(done)).compareTo(maxTime) <= 0;
        return done < always || (fits && (done < least || !settled));
    }
}
