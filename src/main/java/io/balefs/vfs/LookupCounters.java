package io.balefs.vfs;

import java.util.concurrent.atomic.LongAdder;

/** Where lookups were answered from. */
final class LookupCounters {
    final LongAdder cachedLookups = new LongAdder();
    final LongAdder packLookups = new LongAdder();
    final LongAdder sourceLookups = new LongAdder();

    /** Reads from the start of a file, each of which stands for an open. */
    final LongAdder firstReads = new LongAdder();
}
