package io.balefs.vfs.freshness;

import java.util.concurrent.atomic.LongAdder;

/** Where lookups were answered from. */
public final class LookupCounters {
    public final LongAdder cachedLookups = new LongAdder();
    public final LongAdder packLookups = new LongAdder();
    public final LongAdder sourceLookups = new LongAdder();

    /** Reads from the start of a file, each of which stands for an open. */
    public final LongAdder firstReads = new LongAdder();
}
