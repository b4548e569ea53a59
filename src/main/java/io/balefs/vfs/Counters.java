package io.balefs.vfs;

import java.util.concurrent.atomic.LongAdder;

/** Where lookups were answered from. */
final class Counters {
    final LongAdder cachedLookups = new LongAdder();
    final LongAdder sourceLookups = new LongAdder();
}
