package io.balefs.pack;

import io.balefs.util.MemoryBudget;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReferenceArray;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the blocks, or the pages, of a pack's index on the heap. Each lookup of a name asks for a dozen of them, and in a
 * large index a general cache spent a third of the lookup on its own upkeep. Sections are numbered without gaps, so here a
 * section's number picks its slot in an array, and an index that fits has a slot for each section.
 *
 * <p>A section whose slot is taken gets that slot only at its second miss in a row there. Until then the section is kept
 * for a moment in a much smaller array. Random lookups in a large index therefore make only short-lived garbage. Any
 * thread may call, and no call takes a lock.
 */
final class SectionCache implements MemoryBudget.Resizable {
    private static final int RECENT_SLOTS = 64;

    private final int sectionCount;
    private final long meanSectionBytes;
    private final AtomicReferenceArray<@Nullable Section> recent = new AtomicReferenceArray<>(RECENT_SLOTS);
    private volatile Slots slots;

    private record Section(int number, ByteBuffer bytes) {}

    private static final class Slots {
        final long maxBytes;
        final AtomicReferenceArray<@Nullable Section> sections;
        final AtomicLong usedBytes = new AtomicLong();

        /** The section that last missed in each slot. A lost update only delays a replacement. */
        final int[] lastMissed;

        Slots(int count, long maxBytes) {
            this.maxBytes = maxBytes;
            sections = new AtomicReferenceArray<>(count);
            lastMissed = new int[count];
        }
    }

    SectionCache(int sectionCount, long meanSectionBytes, long maxBytes) {
        this.sectionCount = sectionCount;
        this.meanSectionBytes = meanSectionBytes;
        slots = new Slots(slotsFor(sectionCount, meanSectionBytes, maxBytes), maxBytes);
    }

    private static int slotsFor(int sectionCount, long meanSectionBytes, long maxBytes) {
        return (int) Math.max(1, Math.min(sectionCount, maxBytes / meanSectionBytes));
    }

    /** A change of the size empties the cache. */
    @Override
    public void resize(long maxBytes) {
        if (maxBytes != slots.maxBytes) {
            slots = new Slots(slotsFor(sectionCount, meanSectionBytes, maxBytes), maxBytes);
        }
    }

    @Nullable
    ByteBuffer get(int number) {
        AtomicReferenceArray<@Nullable Section> sections = slots.sections;
        Section section = sections.get(number % sections.length());
        if (section == null || section.number != number) {
            section = recent.get(number % RECENT_SLOTS);
        }
        return section != null && section.number == number ? section.bytes : null;
    }

    void put(int number, ByteBuffer bytes) {
        Slots current = slots;
        int slot = number % current.lastMissed.length;
        Section section = new Section(number, bytes);
        Section old = current.sections.get(slot);
        int growthBytes = bytes.capacity() - (old == null ? 0 : old.bytes.capacity());
        if ((old == null || current.lastMissed[slot] == number)
                && current.usedBytes.get() + growthBytes <= current.maxBytes
                && current.sections.compareAndSet(slot, old, section)) {
            current.usedBytes.addAndGet(growthBytes);
        } else {
            current.lastMissed[slot] = number;
            recent.set(number % RECENT_SLOTS, section);
        }
    }
}
