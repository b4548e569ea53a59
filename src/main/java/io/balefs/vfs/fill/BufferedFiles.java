package io.balefs.vfs.fill;

import io.balefs.sys.NativeBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.StampedLock;

/**
 * The verified bytes of the files that a helper is about to read. Their READ requests are answered from here, without a
 * visit to the pack's index or to the disk. Any thread may call.
 */
final class BufferedFiles {
    static final int ABSENT = -1;

    private final Map<Long, Place> places = new ConcurrentHashMap<>();

    private record Place(Batch batch, int at, int size) {}

    /** The files in one buffer. The buffer may be reused once the batch has been closed. */
    final class Batch implements AutoCloseable {
        private final NativeBuffer buffer;
        private final List<Long> cacheIds = new ArrayList<>();
        private final AtomicInteger startedFiles = new AtomicInteger();

        /** Readers hold the read mode while they copy. {@link #close} takes the write mode, and never gives it back. */
        private final StampedLock inUse = new StampedLock();

        private Batch(NativeBuffer buffer) {
            this.buffer = buffer;
        }

        void add(long cacheId, int at, int size) {
            cacheIds.add(cacheId);
            places.put(cacheId, new Place(this, at, size));
        }

        /** How many of the files the kernel has asked for, and so did not have already. */
        int startedFiles() {
            return startedFiles.get();
        }

        @Override
        public void close() {
            cacheIds.forEach(places::remove);
            var unused = inUse.writeLock();
        }
    }

    Batch newBatch(NativeBuffer buffer) {
        return new Batch(buffer);
    }

    /** Copies a range of a file, up to the file's end, and returns the count or {@link #ABSENT}. */
    int read(long cacheId, long offset, NativeBuffer into, int at, int wantedBytes) {
        Place place = places.isEmpty() ? null : places.get(cacheId);
        long ticket = place == null || offset < 0 || offset >= place.size ? 0 : place.batch.inUse.tryReadLock();
        if (place == null || ticket == 0) {
            return ABSENT;
        }
        try {
            int length = (int) Math.min(wantedBytes, place.size - offset);
            place.batch.buffer.copyTo(place.at + (int) offset, into, at, length);
            if (offset == 0) {
                place.batch.startedFiles.incrementAndGet();
            }
            return length;
        } finally {
            place.batch.inUse.unlockRead(ticket);
        }
    }
}
