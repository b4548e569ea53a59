package io.balefs.autopack;

import java.util.concurrent.TimeUnit;

/**
 * What each node that packs a source passes on to the next. The history makes packing <em>rest</em> for longer and longer
 * when a source changes all the time or its packing keeps failing. Times are wall-clock times of different nodes, which
 * only decide how long a rest is.
 *
 * @param attempts how many recent attempts have come to an end, by publishing or by failing
 * @param endedAtMillis when the last of those ended
 * @param seriesStartedAtMillis when the unfinished work in the pack directory was begun; 0 if there is none
 * @param problem why the last attempt failed; empty if it did not
 */
record PackingHistory(int attempts, long endedAtMillis, long seriesStartedAtMillis, String problem) {
    static final PackingHistory NONE = new PackingHistory(0, 0, 0, "");

    static final long FIRST_REST_MILLIS = TimeUnit.MINUTES.toMillis(15);

    private static final int ATTEMPTS_BEFORE_REST = 3;
    private static final long MAX_REST_MILLIS = TimeUnit.DAYS.toMillis(1);
    private static final long FORGOTTEN_AFTER_MILLIS = 2 * MAX_REST_MILLIS;
    private static final int MAX_DOUBLINGS = 7;

    /** Older work is still used, but each of its files is checked against the source again. */
    private static final long MAX_SERIES_MILLIS = TimeUnit.DAYS.toMillis(7);

    /** How long from now no attempt may begin. A time in the future, from a wrong clock, counts like one in the past. */
    long restMillis(long nowMillis) {
        if (attempts < ATTEMPTS_BEFORE_REST) {
            return 0;
        }
        long rest = FIRST_REST_MILLIS << Math.min(MAX_DOUBLINGS, attempts - ATTEMPTS_BEFORE_REST);
        return Math.max(0, Math.min(MAX_REST_MILLIS, rest) - Math.abs(nowMillis - endedAtMillis));
    }

    /** The history with which a node begins, or goes on with another's unfinished work. */
    PackingHistory begun(long nowMillis) {
        return new PackingHistory(
                Math.abs(nowMillis - endedAtMillis) > FORGOTTEN_AFTER_MILLIS ? 0 : attempts,
                endedAtMillis,
                Math.abs(nowMillis - seriesStartedAtMillis) > MAX_SERIES_MILLIS ? nowMillis : seriesStartedAtMillis,
                problem);
    }

    PackingHistory published(long nowMillis) {
        return new PackingHistory(problem.isEmpty() ? attempts + 1 : 1, nowMillis, 0, "");
    }

    PackingHistory failed(long nowMillis, String why) {
        return new PackingHistory(attempts + 1, nowMillis, seriesStartedAtMillis, why);
    }

    boolean endsInAPack() {
        return attempts > 0 && seriesStartedAtMillis == 0;
    }
}
