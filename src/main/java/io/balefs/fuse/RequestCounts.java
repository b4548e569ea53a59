package io.balefs.fuse;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;

/** Counts requests by kind. */
final class RequestCounts {
    private final LongAdder[] counts = new LongAdder[Opcode.LIMIT];

    RequestCounts() {
        Arrays.setAll(counts, code -> new LongAdder());
    }

    void add(Opcode opcode) {
        counts[opcode.code].increment();
    }

    Map<String, Long> snapshot() {
        Map<String, Long> all = new LinkedHashMap<>();
        for (Opcode opcode : Opcode.values()) {
            all.put(opcode.name().toLowerCase(Locale.ROOT), counts[opcode.code].sum());
        }
        return all;
    }
}
