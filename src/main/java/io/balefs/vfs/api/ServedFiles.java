package io.balefs.vfs.api;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.LongAdder;

/**
 * Counts the different files whose bytes a mount has given to the kernel. Cache ids lie close together, so each takes one
 * bit in a page of neighbouring ids. Any thread may call, and no lock is taken for an id whose page exists.
 */
public final class ServedFiles {
    private static final int IDS_PER_PAGE = 4096;

    /** These pages take about 5 MiB, and hold up to 33 million ids. A file beyond them counts each time it is served. */
    private static final int MAX_PAGES = 8192;

    private final Map<Long, AtomicLongArray> pages = new ConcurrentHashMap<>();
    private final LongAdder count = new LongAdder();

    public void add(long cacheId) {
        Long number = cacheId / IDS_PER_PAGE;
        AtomicLongArray page = pages.get(number);
        if (page == null && pages.size() < MAX_PAGES) {
            page = pages.computeIfAbsent(number, unused -> new AtomicLongArray(IDS_PER_PAGE / Long.SIZE));
        }
        if (page == null || setBit(page, (int) (cacheId % IDS_PER_PAGE))) {
            count.increment();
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
