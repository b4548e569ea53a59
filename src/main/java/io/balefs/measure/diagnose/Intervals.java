package io.balefs.measure.diagnose;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.util.Arrays;

/**
 * A set of times, held as sorted intervals of nanoseconds that neither overlap nor touch. A trace can have millions of
 * GPU kernels, so the intervals are kept outside the heap, at 16 bytes each. The memory is freed when the set becomes
 * unreachable. One thread uses a set.
 */
final class Intervals {
    private static final int PAIR_BYTES = 2 * Long.BYTES;
    private static final int MAX_INTERVALS = 1 << 26;

    private NativeBuffer pairs = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES);
    private int count;

    /**
     * Collects intervals that arrive in any order and may overlap. They are sorted and merged in batches, which bounds
     * the heap that is used.
     */
    static final class Builder {
        private static final int BATCH_SIZE = 1 << 17;

        private long[] starts = new long[64];
        private long[] ends = new long[64];
        private int pending;
        private boolean isEmpty = true;
        private Intervals merged = new Intervals();

        void add(long start, long end) throws UserError {
            if (pending == BATCH_SIZE) {
                build();
            } else if (pending == starts.length) {
                starts = Arrays.copyOf(starts, 2 * pending);
                ends = Arrays.copyOf(ends, 2 * pending);
            }
            starts[pending] = start;
            ends[pending++] = end;
            isEmpty = false;
        }

        boolean isEmpty() {
            return isEmpty;
        }

        /**
         * Merges the pending intervals, and returns the set of all that were added. The starts and the ends are sorted
         * separately: pairing the n-th start with the n-th end covers the same times as the original pairs did.
         */
        Intervals build() throws UserError {
            Arrays.sort(starts, 0, pending);
            Arrays.sort(ends, 0, pending);
            boolean follows = pending == 0 || merged.count == 0 || starts[0] >= merged.start(merged.count - 1);
            Intervals batch = follows ? merged : new Intervals();
            for (int i = 0; i < pending; i++) {
                batch.append(starts[i], ends[i]);
            }
            pending = 0;
            if (!follows) {
                Intervals before = merged;
                merged = before.union(batch);
                before.pairs.close();
                batch.pairs.close();
            }
            return merged;
        }
    }

    private long start(int i) {
        return pairs.bytes().getLong(i * PAIR_BYTES);
    }

    private long end(int i) {
        return pairs.bytes().getLong(i * PAIR_BYTES + Long.BYTES);
    }

    /** Adds an interval, which must not start before the last interval of the set does. */
    private void append(long start, long end) throws UserError {
        if (count > 0 && start <= end(count - 1)) {
            pairs.bytes().putLong(count * PAIR_BYTES - Long.BYTES, Math.max(end, end(count - 1)));
        } else if (end > start) {
            if (count * PAIR_BYTES == pairs.capacity()) {
                grow();
            }
            pairs.bytes().putLong(count * PAIR_BYTES, start).putLong(count * PAIR_BYTES + Long.BYTES, end);
            count++;
        }
    }

    private void grow() throws UserError {
        if (count >= MAX_INTERVALS) {
            throw new UserError("it has more than " + HumanFormat.count(MAX_INTERVALS)
                    + " events of one kind; profile fewer steps");
        }
        try (NativeBuffer smaller = pairs) {
            pairs = NativeBuffer.allocate(2 * smaller.capacity());
            smaller.copyTo(0, pairs, 0, smaller.capacity());
        }
    }

    Intervals union(Intervals other) throws UserError {
        Intervals sum = new Intervals();
        for (int i = 0, j = 0; i < count || j < other.count; ) {
            if (j == other.count || (i < count && start(i) <= other.start(j))) {
                sum.append(start(i), end(i++));
            } else {
                sum.append(other.start(j), other.end(j++));
            }
        }
        return sum;
    }

    Intervals minus(Intervals other) throws UserError {
        Intervals rest = new Intervals();
        for (int i = 0, j = 0; i < count; i++) {
            long from = start(i);
            for (; j < other.count && other.start(j) < end(i); j++) {
                if (other.start(j) > from) {
                    rest.append(from, other.start(j));
                }
                from = Math.max(from, other.end(j));
                if (from >= end(i)) {
                    break;
                }
            }
            if (from < end(i)) {
                rest.append(from, end(i));
            }
        }
        return rest;
    }

    /** The length of the intersection of the two sets. */
    long nanosWithin(Intervals other) {
        long nanos = 0;
        for (int j = 0; j < other.count; j++) {
            nanos += nanosWithin(other.start(j), other.end(j));
        }
        return nanos;
    }

    long nanosWithin(long from, long to) {
        int first = 0;
        for (int last = count; first < last; ) {
            int middle = (first + last) >>> 1;
            if (end(middle) <= from) {
                first = middle + 1;
            } else {
                last = middle;
            }
        }
        long nanos = 0;
        for (int i = first; i < count && start(i) < to; i++) {
            nanos += Math.min(to, end(i)) - Math.max(from, start(i));
        }
        return nanos;
    }
}
