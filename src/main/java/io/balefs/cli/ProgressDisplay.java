package io.balefs.cli;

import io.balefs.sys.Fd;
import io.balefs.sys.Threads;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import me.tongfei.progressbar.DelegatingProgressBarConsumer;
import me.tongfei.progressbar.ProgressBar;
import me.tongfei.progressbar.ProgressBarBuilder;
import me.tongfei.progressbar.ProgressBarStyle;

/** A progress bar on standard error: redrawn in place on a terminal, and a line every ten seconds in a log. */
final class ProgressDisplay implements AutoCloseable {
    private static final int WIDTH = 79;
    private static final int TERMINAL_MILLIS = 200;
    private static final int LOG_MILLIS = 10_000;

    private final boolean terminal = Console.isTerminal(Fd.STANDARD_ERROR);
    private final Supplier<Reading> source;
    private final ProgressBar bar;
    private final Thread poller;

    /** Files done, of those found so far. */
    record Reading(long done, long total) {}

    ProgressDisplay(String task, Supplier<Reading> source) {
        this.source = source;
        bar = new ProgressBarBuilder()
                .setTaskName(task)
                .setInitialMax(0)
                .setStyle(ProgressBarStyle.ASCII)
                .setUpdateIntervalMillis(terminal ? TERMINAL_MILLIS : LOG_MILLIS)
                .setConsumer(new DelegatingProgressBarConsumer(this::draw, WIDTH))
                .build();
        poller = Threads.start("balefs-progress", this::poll);
    }

    private void draw(String line) {
        if (terminal) {
            System.err.print("\r" + line);
        } else if (source.get().total() > 0) {
            System.err.println(line.strip());
        }
    }

    private void poll() {
        while (!Thread.currentThread().isInterrupted()) {
            update();
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(TERMINAL_MILLIS));
        }
    }

    private synchronized void update() {
        Reading now = source.get();
        bar.maxHint(now.total()).stepTo(now.done());
    }

    @Override
    public void close() {
        poller.interrupt();
        update();
        bar.close();
        if (terminal) {
            System.err.println();
        }
    }
}
