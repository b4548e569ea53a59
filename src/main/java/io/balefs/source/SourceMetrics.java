package io.balefs.source;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.Arrays;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** Counts and times the calls made to the shared filesystem, and counts the calls that fail. Any thread may call. */
public final class SourceMetrics {
    private final LongAdder[] calls = adders();
    private final LongAdder[] nanos = adders();
    private final LongAdder[] faults = adders();
    private final LongAdder underWay = new LongAdder();
    private final LongAdder bytesRead = new LongAdder();
    private final LongAdder bytesWritten = new LongAdder();

    private volatile @Nullable Interceptor interceptor;

    /** Runs around every call. A mount logs errors here, and tests fail or hold single calls. */
    public interface Interceptor {
        /** {@code path} is a {@link SourcePath}, an absolute path as text, or the descriptor of an open file. */
        <T> T around(Call call, Object path, IoSupplier<T> work) throws IOException;
    }

    /** The kinds of call. */
    public enum Call {
        STAT,
        /** A stat of a file that has just been opened or read, which a network client answers from its own cache. */
        FSTAT,
        OPEN,
        LIST,
        READLINK,
        STATFS,
        ACCESS,
        XATTR,
        READ,
        WRITE,
        CHANGE,
        SYNC,
        LOCK;

        @SuppressWarnings("EnumOrdinal")
        private int index() {
            return ordinal();
        }
    }

    private static LongAdder[] adders() {
        LongAdder[] adders = new LongAdder[Call.values().length];
        Arrays.setAll(adders, i -> new LongAdder());
        return adders;
    }

    /** Adds an interceptor, which runs around the interceptors that were added before it. */
    public synchronized void intercept(Interceptor outer) {
        Interceptor inner = interceptor;
        interceptor = inner == null
                ? outer
                : new Interceptor() {
                    @Override
                    public <T> T around(Call call, Object path, IoSupplier<T> work) throws IOException {
                        return outer.around(call, path, () -> inner.around(call, path, work));
                    }
                };
    }

    /** Every call to the source passes through here, so a thread that must not wait never reaches the source. */
    @MayRestart
    <T> T measure(Call call, Object path, IoSupplier<T> work) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        long startNanos = System.nanoTime();
        Interceptor around = interceptor;
        underWay.increment();
        try {
            return around == null ? work.run() : around.around(call, path, work);
        } catch (ErrnoException e) {
            if (SourceErrors.isFault(e)) {
                faults[call.index()].increment();
            }
            throw e;
        } finally {
            underWay.decrement();
            calls[call.index()].increment();
            nanos[call.index()].add(System.nanoTime() - startNanos);
        }
    }

    /** Counts calls that another process has made on this mount's behalf. */
    public void add(Call call, long count, long tookNanos, long failed) {
        calls[call.index()].add(count);
        nanos[call.index()].add(tookNanos);
        faults[call.index()].add(failed);
    }

    /** Whether a call is waiting for the source's answer. */
    public boolean isBusy() {
        return underWay.sum() > 0;
    }

    public void addBytesWritten(long count) {
        bytesWritten.add(count);
    }

    public long bytesWritten() {
        return bytesWritten.sum();
    }

    public void addBytesRead(long count) {
        bytesRead.add(count);
    }

    public long calls(Call call) {
        return calls[call.index()].sum();
    }

    /** How many calls of this kind ended in an error that {@link SourceErrors#isFault} counts. */
    public long faults(Call call) {
        return faults[call.index()].sum();
    }

    public long nanos(Call call) {
        return nanos[call.index()].sum();
    }

    public long bytesRead() {
        return bytesRead.sum();
    }
}
