package io.balefs.measure.bench;

import com.google.errorprone.annotations.concurrent.GuardedBy;

/**
 * One accelerator's steps. A step starts when its batch is ready and all accelerators have ended the step before, so
 * the figures do not depend on how promptly a thread wakes. As in MLPerf Storage, utilization is compute time over all
 * time, without the first step.
 */
final class StepClock {
    private final long computeNanos;

    @GuardedBy("this")
    private long steps;

    @GuardedBy("this")
    private long firstEndNanos;

    @GuardedBy("this")
    private long lastStartNanos;

    @GuardedBy("this")
    private long lastEndNanos;

    @GuardedBy("this")
    private long waitedNanos;

    StepClock(long computeNanos) {
        this.computeNanos = computeNanos;
    }

    /** Starts a step on a batch that was ready at this time, and returns when it starts. */
    synchronized long begin(long readyNanos) {
        lastStartNanos = Math.max(readyNanos, lastEndNanos);
        waitedNanos += steps++ == 0 ? 0 : lastStartNanos - lastEndNanos;
        return lastStartNanos;
    }

    synchronized void end(long nanos) {
        lastEndNanos = nanos;
        firstEndNanos = steps == 1 ? nanos : firstEndNanos;
    }

    /**
     * Records that all the accelerators had ended the step by this time. Waiting for a starved one is data wait too.
     */
    synchronized void meet(long nanos) {
        if (steps == 1) {
            end(nanos);
        } else {
            waitUntil(nanos);
        }
    }

    /** Records that the accelerator waited from the end of its step until this time. */
    synchronized void waitUntil(long nanos) {
        if (steps > 0 && nanos > lastEndNanos) {
            waitedNanos += nanos - lastEndNanos;
            lastEndNanos = nanos;
        }
    }

    /** The time from the end of the first step until this time, or 0 if that step has not ended. */
    synchronized long nanosSinceFirstStep(long nanos) {
        return firstEndNanos == 0 ? 0 : nanos - firstEndNanos;
    }

    /** Returns the steps done by this time, including the computed part of the current step. */
    synchronized double stepsBy(long nanos) {
        return steps == 0 ? 0 : steps - 1 + Math.max(0, Math.min(1, (nanos - lastStartNanos) / (double) computeNanos));
    }

    synchronized long steps() {
        return steps;
    }

    /** The time of all the steps but the first. */
    synchronized double steadySeconds() {
        return (lastEndNanos - firstEndNanos) / 1e9;
    }

    synchronized double utilizationPercent() {
        return 100.0 * (steps - 1) * computeNanos / (lastEndNanos - firstEndNanos);
    }

    synchronized double dataWaitPercent() {
        return 100.0 * waitedNanos / (lastEndNanos - firstEndNanos);
    }
}
