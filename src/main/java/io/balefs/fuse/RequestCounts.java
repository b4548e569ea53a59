package io.balefs.fuse;

import io.balefs.fuse.wire.Opcode;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;

/** Counts one mount's requests by opcode. Any thread may call. */
public final class RequestCounts {
    private final LongAdder[] counts = new LongAdder[Opcode.LIMIT];

    public RequestCounts() {
        Arrays.setAll(counts, code -> new LongAdder());
    }

    public void add(Opcode opcode) {
        counts[opcode.code].increment();
    }

    public Map<String, Long> snapshot() {
        Map<String, Long> all = new LinkedHashMap<>();
        for (Opcode opcode : Opcode.values()) {
            all.put(opcode.name().toLowerCase(Locale.ROOT), counts[opcode.code].sum());
        }
        return all;
    }
}
