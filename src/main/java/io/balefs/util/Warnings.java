package io.balefs.util;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.ByteStrings;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Logs warnings without flooding the log: each kind at most once a minute. The latest warning of each kind is kept for
 * {@code balefs status}. Any thread may call.
 */
public final class Warnings {
    private static final long QUIET_NANOS = TimeUnit.MINUTES.toNanos(1);

    @GuardedBy("this")
    private final Map<String, Kind> kinds = new LinkedHashMap<>();

    /** The latest message of one kind, and how often that kind has occurred. */
    public record Warning(String kind, String message, long count) {}

    private record Kind(Warning latest, long loggedAtNanos) {}

    public void warn(String kind, String message) {
        warn(kind, message, null);
    }

    /** {@code kind} is one of a fixed set of words. A cause is logged with its stack trace. */
    public synchronized void warn(String kind, String message, @Nullable Throwable cause) {
        Kind before = kinds.get(kind);
        long now = System.nanoTime();
        Warning warning =
                new Warning(kind, ByteStrings.printable(message), before == null ? 1 : before.latest.count + 1);
        if (before != null && now - before.loggedAtNanos < QUIET_NANOS) {
            kinds.put(kind, new Kind(warning, before.loggedAtNanos));
            return;
        }
        kinds.put(kind, new Kind(warning, now));
        String repeats = warning.count > 1 ? " (" + warning.count + " of this kind so far)" : "";
        LoggerFactory.getLogger("balefs").warn(warning.message + repeats, cause);
    }

    /** Takes a kind of warning out of the status, because its cause has gone. */
    public synchronized void withdraw(String kind) {
        kinds.remove(kind);
    }

    public synchronized List<Warning> latest() {
        return kinds.values().stream().map(Kind::latest).toList();
    }
}
