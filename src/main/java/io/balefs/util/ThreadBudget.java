package io.balefs.util;

import io.balefs.sys.FdStreams;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Rations the optional threads, which are those that only make work go faster. A job shares its limit on threads with
 * its mount, so optional threads take at most a quarter of that limit. After the system has refused a thread, none is
 * started for a minute, which leaves the job the threads that it frees meanwhile. Any thread may call.
 */
final class ThreadBudget {
    static final long PAUSE_NANOS = TimeUnit.MINUTES.toNanos(1);

    private static final int SHARE_DIVISOR = 4;
    private static final String PROCESS_LIMIT = "Max processes";

    private final long maxThreads;
    private final Consumer<Runnable> starter;
    private final LongSupplier nanoTime;
    private final AtomicInteger running = new AtomicInteger();
    private volatile long pausedUntilNanos;

    /** {@code starter} is given each call of {@link Thread#start} to make, so that a test can refuse it as the system would. */
    ThreadBudget(long maxThreads, Consumer<Runnable> starter, LongSupplier nanoTime) {
        this.maxThreads = maxThreads;
        this.starter = starter;
        this.nanoTime = nanoTime;
        pausedUntilNanos = nanoTime.getAsLong();
    }

    static ThreadBudget ofThisProcess() {
        return new ThreadBudget(limit("") / SHARE_DIVISOR, Runnable::run, System::nanoTime);
    }

    /** A thread that has yet to be started, or null if the budget allows none now. */
    @Nullable
    Thread newThread(String name, Runnable work) {
        boolean paused = nanoTime.getAsLong() - pausedUntilNanos < 0;
        return paused || running.get() >= maxThreads ? null : new CountedThread(name, work);
    }

    /** Starts a thread if the budget and the system allow one, and returns whether they did. */
    boolean tryStart(String name, Runnable work) {
        Thread thread = newThread(name, work);
        try {
            if (thread != null) {
                thread.start();
            }
            return thread != null;
        } catch (OutOfMemoryError e) {
            return false;
        }
    }

    /** Counts against the budget from its start to its end. */
    private final class CountedThread extends Thread {
        CountedThread(String name, Runnable work) {
            super(work, name);
            setDaemon(true);
        }

        @Override
        public synchronized void start() {
            running.incrementAndGet();
            try {
                starter.accept(super::start);
            } catch (OutOfMemoryError e) {
                pausedUntilNanos = nanoTime.getAsLong() + PAUSE_NANOS;
                running.decrementAndGet();
                throw e;
            }
        }

        @Override
        public void run() {
            try {
                super.run();
            } finally {
                running.decrementAndGet();
            }
        }
    }

    /** The lowest of {@code ulimit -u} and the {@code pids.max} of each enclosing cgroup, as read below {@code root}. */
    static long limit(String root) {
        List<String> limits = new ArrayList<>();
        for (String line : lines(root + "/proc/self/limits")) {
            if (line.startsWith(PROCESS_LIMIT)) {
                limits.add(line.substring(PROCESS_LIMIT.length()).strip().split(" ", 2)[0]);
            }
        }
        for (String line : lines(root + "/proc/self/cgroup")) {
            // A line is "ID:CONTROLLERS:PATH", and version 2 of cgroups names no controller.
            String[] fields = line.split(":", 3);
            if (fields.length == 3 && (fields[1].isEmpty() || fields[1].equals("pids"))) {
                String group = root + "/sys/fs/cgroup/" + fields[1];
                for (String name : fields[2].split("/", -1)) {
                    group += "/" + name;
                    limits.addAll(lines(group + "/pids.max"));
                }
            }
        }
        long lowest = Long.MAX_VALUE;
        for (String limit : limits) {
            try {
                lowest = Math.min(lowest, Long.parseLong(limit));
            } catch (NumberFormatException e) {
                // The files say "unlimited" or "max" where there is no limit.
            }
        }
        return lowest;
    }

    private static List<String> lines(String path) {
        try {
            return FdStreams.readText(path).lines().toList();
        } catch (IOException e) {
            return List.of();
        }
    }
}
