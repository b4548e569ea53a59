package io.balefs.measure.bench;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.IntFunction;
import org.jspecify.annotations.Nullable;

/**
 * The data loader of one accelerator. Its worker threads each read whole batches, as PyTorch's workers do.
 *
 * <p>A fixed set of buffers goes from {@code free} to a worker, to {@code ready}, to the accelerator's thread and back,
 * which limits how far the workers read ahead. A worker that ends puts an empty Optional into {@code ready}.
 */
final class DataLoader implements AutoCloseable {
    private static final int PIECE_BYTES = 1 << 20;
    private static final long RETRY_MILLIS = 100;

    private final Input input;
    private final ShuffleOrder order;
    private final Workload workload;
    private final BlockingQueue<NativeBuffer> free = new LinkedBlockingQueue<>();
    private final BlockingQueue<Optional<Batch>> ready = new LinkedBlockingQueue<>();
    private final List<Thread> workers = new ArrayList<>();
    private volatile @Nullable IOException failure;
    private int finishedWorkers;

    /**
     * {@code bytes} is the filled part of the buffer. A batch that is larger than the buffer wraps around and
     * overwrites its own start.
     */
    record Batch(NativeBuffer data, int bytes, long readyNanos) {}

    /**
     * The files that the loaders of all accelerators read, and the counters that they share.
     *
     * @param skipsErrors whether a read that fails is counted and skipped, as during an outage
     */
    record Input(IntFunction<String> pathOfFile, boolean skipsErrors, LongAdder bytesRead, LongAdder errors) {}

    private DataLoader(Input input, ShuffleOrder order, Workload workload) {
        this.input = input;
        this.order = order;
        this.workload = workload;
    }

    static DataLoader start(Input input, ShuffleOrder order, Workload workload, int bufferBytes) {
        DataLoader loader = new DataLoader(input, order, workload);
        for (int i = 0; i <= workload.workers() * workload.prefetch(); i++) {
            loader.free.add(NativeBuffer.allocate(Math.max(PIECE_BYTES, bufferBytes)));
        }
        for (int i = 0; i < workload.workers(); i++) {
            loader.workers.add(Threads.start("balefs-worker", loader.new Worker()::run));
        }
        return loader;
    }

    /** Returns the next batch, or null if there are no more or the deadline has passed. */
    @Nullable
    Batch take(long deadlineNanos) throws IOException {
        try {
            while (finishedWorkers < workers.size() && failure == null) {
                Optional<Batch> next = ready.poll(deadlineNanos - Clock.SYSTEM.nanos(), TimeUnit.NANOSECONDS);
                if (Objects.isNull(next)) {
                    return null;
                }
                if (next.isPresent()) {
                    return next.get();
                }
                finishedWorkers++;
            }
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
        if (failure != null) {
            throw failure;
        }
        return null;
    }

    void release(Batch batch) {
        free.add(batch.data);
    }

    @Override
    public void close() {
        workers.forEach(Thread::interrupt);
    }

    private final class Worker {
        private final Deque<String> nextFiles = new ArrayDeque<>();
        private String path = "";
        private @Nullable Fd file;
        private long bytesLeftInFile;
        private int writeOffset;
        private int filledBytes;

        void run() {
            try {
                for (NativeBuffer buffer = free.take(); fill(buffer); buffer = free.take()) {
                    ready.add(Optional.of(new Batch(buffer, filledBytes, Clock.SYSTEM.nanos())));
                }
            } catch (InterruptedException | InterruptedIOException e) {
                // The trial is over.
            } catch (IOException e) {
                failure = new UserError("cannot read " + path, e);
            } finally {
                closeFile();
                ready.add(Optional.empty());
            }
        }

        /** Returns false if the files end first. */
        private boolean fill(NativeBuffer buffer) throws IOException {
            writeOffset = 0;
            filledBytes = 0;
            for (int samples = 0; samples < workload.batch(); ) {
                if (file == null && nextFiles.isEmpty()) {
                    for (int index : order.next(workload.recordBytes() > 0 ? 1 : workload.batch() - samples)) {
                        nextFiles.add(input.pathOfFile.apply(index));
                    }
                }
                if ((file == null && nextFiles.isEmpty())
                        || Thread.currentThread().isInterrupted()) {
                    return false;
                }
                try {
                    readSample(buffer);
                    samples++;
                } catch (ErrnoException e) {
                    if (!input.skipsErrors) {
                        throw e;
                    }
                    closeFile();
                    input.errors.increment();
                    Threads.sleep(RETRY_MILLIS);
                }
            }
            return true;
        }

        private void readSample(NativeBuffer buffer) throws ErrnoException {
            Fd open = file;
            if (open == null) {
                path = nextFiles.remove();
                open = Fd.open(path, Fd.O_RDONLY);
                file = open;
                bytesLeftInFile = open.version(0, 0).size();
            }
            // A remainder that is shorter than a record is read as part of the file's last record.
            long left = workload.recordBytes() == 0 || bytesLeftInFile < 2 * workload.recordBytes()
                    ? bytesLeftInFile
                    : workload.recordBytes();
            bytesLeftInFile -= left;
            for (int count = 1; left > 0 && count > 0; left -= count) {
                int wanted = (int) Math.min(left, PIECE_BYTES);
                writeOffset = writeOffset + wanted > buffer.capacity() ? 0 : writeOffset;
                count = open.read(buffer, writeOffset, wanted);
                writeOffset += count;
                filledBytes = Math.max(filledBytes, writeOffset);
                input.bytesRead.add(count);
            }
            if (bytesLeftInFile == 0) {
                closeFile();
            }
        }

        private void closeFile() {
            if (file != null) {
                file.close();
                file = null;
            }
        }
    }
}
