package io.balefs.vfs.freshness;

import java.util.concurrent.atomic.LongAdder;

/** Counts where a mount's lookups were answered from. Any thread may call. */
public final class LookupCounters {
    final LongAdder cached = new LongAdder();
    final LongAdder fromPack = new LongAdder();
    final LongAdder fromSource = new LongAdder();

    /** The lookups that were answered from the metadata index or from the pack. */
    public long cached() {
        return cached.sum();
    }

    /** The part of {@link #cached} that found a file of the pack. */
    public long fromPack() {
        return fromPack.sum();
    }

    public long fromSource() {
        return fromSource.sum();
    }
}
