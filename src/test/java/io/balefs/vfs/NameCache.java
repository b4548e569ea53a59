package io.balefs.vfs;

import io.balefs.util.Clock;
import io.balefs.vfs.api.Entry;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The names that {@link FakeKernel} remembers, each for as long as the reply allowed. Like the kernel's, they outlast a
 * crash.
 */
final class NameCache {
    private final Clock clock;
    private final Map<Key, Kept> names = new ConcurrentHashMap<>();

    private record Key(long directory, String name) {}

    private record Kept(Entry entry, long expiresAtNanos) {}

    NameCache(Clock clock) {
        this.clock = clock;
    }

    void put(long directory, String name, Entry entry) {
        names.put(new Key(directory, name), new Kept(entry, clock.nanos() + entry.nameTtlNanos()));
    }

    /** Null if the name has to be looked up. */
    Entry get(long directory, String name) {
        Kept kept = names.get(new Key(directory, name));
        return kept != null && clock.nanos() < kept.expiresAtNanos ? kept.entry : null;
    }

    void remove(long directory, String name) {
        names.remove(new Key(directory, name));
    }

    /** The kernel asks for the attributes of such a node before it uses the node again, which is taken as a lookup here. */
    void removeNamesOf(long id) {
        names.values().removeIf(kept -> kept.entry.id() == id);
    }

    void clear() {
        names.clear();
    }

    long leased() {
        return names.values().stream().filter(kept -> kept.entry.isLeased()).count();
    }
}
