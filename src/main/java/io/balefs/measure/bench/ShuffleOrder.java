package io.balefs.measure.bench;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.SplittableRandom;

/**
 * One reader's share of the files of each epoch. The shuffle is a keyed permutation, not a table, so it takes no memory
 * and every rank finds the same one.
 */
final class ShuffleOrder {
    private static final int ROUNDS = 4;

    private final int files;
    private final boolean shuffle;
    private final long end;
    private final int readers;
    private final int halfBits;

    @GuardedBy("this")
    private long position;

    ShuffleOrder(int files, boolean shuffle, long epochs, int reader, int readers) {
        this.files = files;
        this.shuffle = shuffle;
        this.end = files * epochs;
        this.readers = readers;
        this.position = reader;
        halfBits = (Integer.SIZE - Integer.numberOfLeadingZeros(files) + 1) / 2;
    }

    /** Returns the indexes of the next files. At the end of the last epoch there are fewer than {@code count}. */
    synchronized int[] next(int count) {
        int[] chosen = new int[(int) Math.max(0, Math.min(count, (end - position + readers - 1) / readers))];
        for (int i = 0; i < chosen.length; i++, position += readers) {
            chosen[i] = shuffle ? permute((int) (position % files), position / files) : (int) (position % files);
        }
        return chosen;
    }

    /** A Feistel network over the next power of four, applied again until the result is in range. */
    private int permute(int index, long epoch) {
        long mask = (1L << halfBits) - 1;
        long value = index;
        do {
            for (int round = 0; round < ROUNDS; round++) {
                long right = value & mask;
                long mixed = new SplittableRandom((epoch * ROUNDS + round) << 20 | right).nextLong();
                value = right << halfBits | ((value >>> halfBits) ^ (mixed & mask));
            }
        } while (value >= files);
        return (int) value;
    }
}
