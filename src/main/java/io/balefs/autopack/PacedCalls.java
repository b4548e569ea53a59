package io.balefs.autopack;

import io.balefs.source.SourceErrors;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/** Makes each of the packer's calls wait for the {@link Pacer}, and counts the calls. Any thread may call. */
final class PacedCalls implements SourceMetrics.Interceptor {
    private static final long MAX_SLEEP_MILLIS = 50;

    private final Pacer pacer;
    private final BooleanSupplier isStopping;
    private final Clock clock;

    /** The times in the intercepted metrics include the waits for the pacer, so the calls are counted again here. */
    private final SourceMetrics load = new SourceMetrics();

    PacedCalls(Pacer pacer, BooleanSupplier isStopping, Clock clock) {
        this.pacer = pacer;
        this.isStopping = isStopping;
        this.clock = clock;
    }

    @Override
    public <T> T around(Call call, Object path, IoSupplier<T> work) throws IOException {
        // The client answers an FSTAT, and reads are paced by the writes that follow from them.
        boolean isRequest = call != Call.FSTAT && call != Call.READ;
        if (isRequest) {
            waitUntil(pacer.bookCall());
        }
        long startNanos = clock.nanos();
        int faults = 0;
        try {
            return work.run();
        } catch (ErrnoException e) {
            faults = SourceErrors.isFault(e) ? 1 : 0;
            throw e;
        } finally {
            long tookNanos = clock.nanos() - startNanos;
            load.add(call, 1, tookNanos, faults);
            // A listing and a sync take as long as they are large, which says nothing about the server.
            if (isRequest && call != Call.LIST && call != Call.SYNC) {
                pacer.noteCall(tookNanos);
            }
        }
    }

    void beforeWriting(long bytes) throws InterruptedIOException {
        waitUntil(pacer.bookWrite(bytes));
    }

    /** A packer that is stopping waits for nothing, because its job is waiting to end. */
    private void waitUntil(long atNanos) throws InterruptedIOException {
        for (long millis;
                (millis = TimeUnit.NANOSECONDS.toMillis(atNanos - clock.nanos())) > 0 && !isStopping.getAsBoolean(); ) {
            Threads.sleep(Math.min(millis, MAX_SLEEP_MILLIS));
        }
    }

    /** The calls so far, with the bytes that {@code intercepted} has counted. */
    synchronized SourceMetrics load(SourceMetrics intercepted) {
        load.addBytesRead(intercepted.bytesRead() - load.bytesRead());
        load.addBytesWritten(intercepted.bytesWritten() - load.bytesWritten());
        return load;
    }
}
