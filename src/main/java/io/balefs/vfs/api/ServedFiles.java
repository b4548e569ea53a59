package io.balefs.vfs.api;

import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Counts the different files whose bytes a mount has given to the kernel. Cache ids lie close together, so each takes one
 * bit in a page of neighbouring ids. Any thread may call, and no lock is taken.
 */
public final class ServedFiles {
    private static final int IDS_PER_PAGE = 4096;

    /** These pages take about 5 MiB, and hold up to 33 million ids. A file beyond them counts each time it is served. */
    private static final int MAX_PAGES = 8192;

    private static final int TABLE_BITS = 14;
    private static final long GOLDEN_RATIO = 0x9E3779B97F4A7C15L;

    /** A hash table with linear probing, which is about half full at most. A map would allocate a key for each read. */
    private final AtomicReferenceArray<@Nullable Page> pages = new AtomicReferenceArray<>(1 << TABLE_BITS);

    private final AtomicInteger pageCount = new AtomicInteger();
    private final LongAdder count = new LongAdder();

    private record Page(long number, AtomicLongArray bits) {}

    public void add(long cacheId) {
        Page page = pageOf(cacheId / IDS_PER_PAGE);
        if (page == null || setBit(page.bits, (int) (cacheId % IDS_PER_PAGE))) {
            count.increment();
        }
    }

    /** Returns null if the page does not exist and no more may be made. */
    private @Nullable Page pageOf(long number) {
        int slot = (int) ((number * GOLDEN_RATIO) >>> (Long.SIZE - TABLE_BITS));
        while (true) {
            Page page = pages.get(slot);
            if (page == null && pageCount.get() >= MAX_PAGES) {
                return null;
            } else if (page == null) {
                if (pages.compareAndSet(slot, null, new Page(number, new AtomicLongArray(IDS_PER_PAGE / Long.SIZE)))) {
                    pageCount.incrementAndGet();
                }
            } else if (page.number == number) {
                return page;
            } else {
                slot = (slot + 1) % pages.length();
            }
        }
    }

    /** Returns whether the bit was clear. */
    private static boolean setBit(AtomicLongArray page, int bit) {
        int word = bit / Long.SIZE;
        long mask = 1L << (bit % Long.SIZE);
        return (page.get(word) & mask) == 0 && (page.getAndAccumulate(word, mask, (a, b) -> a | b) & mask) == 0;
    }

    public long count() {
        return count.sum();
    }
}
