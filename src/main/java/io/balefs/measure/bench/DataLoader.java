package io.balefs.measure.bench;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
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
import org.jspecify.annotations.Nullable;

/** The data loader of one accelerator: workers that each read whole batches, as PyTorch's do. */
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
    private int ended;

    /** {@code bytes} is how much of the buffer has been filled. Of a larger batch it holds the end. */
    record Batch(NativeBuffer data, int bytes, long readyNanos) {}

    /**
     * The files that all feeds read, and their counters.
     *
     * @param tolerant whether a read that fails is counted and skipped, as during an outage
     */
    record Input(String root, List<Name> files, boolean tolerant, LongAdder bytesRead, LongAdder errors) {}

    DataLoader(Input input, ShuffleOrder order, Workload workload, int keptBytes) {
        this.input = input;
        this.order = order;
        this.workload = workload;
        for (int i = 0; i <= workload.workers() * workload.prefetch(); i++) {
            free.add(NativeBuffer.allocate(Math.max(PIECE_BYTES, keptBytes)));
        }
        for (int i = 0; i < workload.workers(); i++) {
            workers.add(Threads.start("balefs-worker", new Worker()::run));
        }
    }

    /** The next batch; null when there are no more, or at the deadline. */
    @Nullable
    Batch take(long deadlineNanos) throws IOException {
        try {
            while (ended < workers.size() && failure == null) {
                Optional<Batch> next = ready.poll(deadlineNanos - Clock.SYSTEM.nanos(), TimeUnit.NANOSECONDS);
                if (Objects.isNull(next)) {
                    return null;
                }
                if (next.isPresent()) {
                    return next.get();
                }
                ended++;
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
        private final Deque<Name> waiting = new ArrayDeque<>();
        private String path = "";
        private @Nullable Fd file;
        private long leftInFile;
        private int at;
        private int filled;

        void run() {
            try {
                for (NativeBuffer buffer = free.take(); fill(buffer); buffer = free.take()) {
                    ready.add(Optional.of(new Batch(buffer, filled, Clock.SYSTEM.nanos())));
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
            at = 0;
            filled = 0;
            for (int samples = 0; samples < workload.batch(); ) {
                if (file == null && waiting.isEmpty()) {
                    for (int index : order.next(workload.recordBytes() > 0 ? 1 : workload.batch() - samples)) {
                        waiting.add(input.files.get(index));
                    }
                }
                if ((file == null && waiting.isEmpty())
                        || Thread.currentThread().isInterrupted()) {
                    return false;
                }
                try {
                    readSample(buffer);
                    samples++;
                } catch (ErrnoException e) {
                    if (!input.tolerant) {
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
                path = LocalPaths.join(input.root, waiting.remove().toString());
                open = Fd.open(path, Fd.O_RDONLY);
                file = open;
                leftInFile = open.version(0, 0).size();
            }
            // What is too short for a record of its own goes with the last.
            long left = workload.recordBytes() == 0 || leftInFile < 2 * workload.recordBytes()
                    ? leftInFile
                    : workload.recordBytes();
            leftInFile -= left;
            for (int count = 1; left > 0 && count > 0; left -= count) {
                int wanted = (int) Math.min(left, PIECE_BYTES);
                at = at + wanted > buffer.capacity() ? 0 : at;
                count = open.read(buffer, at, wanted);
                at += count;
                filled = Math.max(filled, at);
                input.bytesRead.add(count);
            }
            if (leftInFile == 0) {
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
