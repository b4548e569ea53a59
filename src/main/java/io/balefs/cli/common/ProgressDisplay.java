package io.balefs.cli.common;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.util.HumanFormat;
import io.balefs.util.Threads;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.Locale;
import java.util.function.LongFunction;
import java.util.function.Supplier;

/**
 * A progress bar on standard error: redrawn in place on a terminal, and a line every ten seconds in a log. Work that ends
 * before the first drawing shows no bar.
 */
public final class ProgressDisplay implements AutoCloseable {
    private static final int BAR_WIDTH = 16;
    private static final int LINE_WIDTH = 79;
    private static final int TERMINAL_MILLIS = 200;
    private static final int LOG_MILLIS = 10_000;

    // A line that wraps in a narrow terminal cannot be redrawn, because a carriage return goes back only one row.
    private static final String WRAP_OFF = "\u001B[?7l";
    private static final String WRAP_ON = "\u001B[?7h";

    private final boolean terminal = Console.isTerminal(Fd.STANDARD_ERROR);
    private final boolean takesEscapes = Host.variable("TERM") != null && !"dumb".equals(Host.variable("TERM"));
    private final long startNanos = System.nanoTime();
    private final String task;
    private final Supplier<Reading> source;
    private final Thread poller;

    @GuardedBy("this")
    private long lastTotal;

    @GuardedBy("this")
    private boolean drawn;

    @GuardedBy("this")
    private boolean closed;

    /**
     * How far the work has got.
     *
     * @param total what is known so far, which may still grow; 0 if nothing is known
     * @param format writes an amount of work as text
     */
    public record Reading(long done, long total, LongFunction<String> format) {
        public static Reading ofFiles(long done, long total) {
            return new Reading(done, total, HumanFormat::count);
        }

        public static Reading ofBytes(long done, long total) {
            return new Reading(done, total, HumanFormat::size);
        }
    }

    public ProgressDisplay(String task, Supplier<Reading> source) {
        this.task = task;
        this.source = source;
        poller = Threads.start("balefs-progress", this::poll);
    }

    /**
     * A line such as {@code Packing  25% [====            ] 250 of 1,000, 0:10, 0:30 left}.
     * The time left is shown only once the total has stopped growing.
     */
    static String render(String task, Reading reading, Duration elapsed, boolean totalIsGrowing) {
        if (reading.total <= 0) {
            return task + " " + reading.format.apply(reading.done) + ", " + clock(elapsed);
        }
        long done = Math.min(reading.done, reading.total);
        int percent = (int) (100.0 * (double) done / (double) reading.total);
        String line = String.format(
                Locale.ROOT,
                "%s %3d%% [%s] %s of %s, %s",
                task,
                percent,
                padded("=".repeat(percent * BAR_WIDTH / 100), BAR_WIDTH),
                reading.format.apply(done),
                reading.format.apply(reading.total),
                clock(elapsed));
        // Below one percent, the time spent on starting would make up most of an estimate.
        return totalIsGrowing || percent == 0 || percent == 100
                ? line
                : line + ", "
                        + clock(Duration.ofMillis(
                                Math.round((double) elapsed.toMillis() * (reading.total - done) / done)))
                        + " left";
    }

    private static String clock(Duration time) {
        return time.toHours() > 0
                ? String.format(Locale.ROOT, "%d:%02d:%02d", time.toHours(), time.toMinutesPart(), time.toSecondsPart())
                : String.format(Locale.ROOT, "%d:%02d", time.toMinutes(), time.toSecondsPart());
    }

    private static String padded(String text, int width) {
        return text + " ".repeat(Math.max(0, width - text.length()));
    }

    private void poll() {
        try {
            while (true) {
                Threads.sleep(terminal ? TERMINAL_MILLIS : LOG_MILLIS);
                draw();
            }
        } catch (InterruptedIOException e) {
            // The display has been closed.
        }
    }

    private synchronized void draw() {
        if (closed) {
            return;
        }
        drawn = true;
        Reading now = source.get();
        String line = render(task, now, Duration.ofNanos(System.nanoTime() - startNanos), now.total != lastTotal);
        lastTotal = now.total;
        if (terminal) {
            String row = "\r" + padded(line, LINE_WIDTH);
            System.err.print(takesEscapes ? WRAP_OFF + row + WRAP_ON : row);
        } else {
            System.err.println(line);
        }
    }

    @Override
    public synchronized void close() {
        poller.interrupt();
        if (drawn && terminal) {
            draw();
            System.err.println();
        }
        closed = true;
    }
}
