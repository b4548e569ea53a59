package io.balefs.cache.disk;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What the cache directory holds at one moment. A scan goes by the sizes of the files, so no crash can leave it wrong.
 *
 * @param segments least recently used first
 * @param indexBytes the size of all slots, and of whatever else is kept beside them
 */
record CacheUsageScan(List<SegmentUsage> segments, List<SlotUsage> slots, long dataBytes, long indexBytes) {
    /** The mode of a segment of owned chunks. Its name is like any other's, so that every release reads and evicts it. */
    static final int OWNED_MODE = 0700;

    private static final Pattern SEGMENT = Pattern.compile("([0-9a-f]{16})-(\\d{1,9})\\.seg");
    private static final Pattern SLOT = Pattern.compile("([0-9a-f]{16})-\\d+");

    /**
     * A file of cached data.
     *
     * @param bytes its size, which includes the space that is reserved and not yet written
     * @param usedAtMillis its modification time, which readers keep at the time of its last use
     * @param owned whether it holds chunks that this node owns for a group, which its mode says
     */
    record SegmentUsage(
            Name name, CacheKey source, int id, long bytes, long writtenBytes, long usedAtMillis, boolean owned) {}

    /** The directory of one mount's index. */
    record SlotUsage(Name name, CacheKey source, long bytes) {}

    static Name segmentName(CacheKey source, int id) {
        return Name.of(source.hex() + "-" + id + ".seg");
    }

    static CacheUsageScan take(CacheDirectory cache) throws IOException {
        List<SegmentUsage> segments = new ArrayList<>();
        long dataBytes = cache.data().stat().size();
        for (Name name : cache.data().names()) {
            Attributes file = statIfPresent(cache.data(), name);
            dataBytes += footprint(file);
            Matcher parts = SEGMENT.matcher(name.toString());
            if (file.isRegular() && parts.matches()) {
                segments.add(usageOf(name, sourceOf(parts), Integer.parseInt(parts.group(2)), file));
            }
        }
        segments.sort(Comparator.comparingLong(SegmentUsage::usedAtMillis));
        return new CacheUsageScan(segments, List.of(), dataBytes, 0).withCurrentSlots(cache);
    }

    private static SegmentUsage usageOf(Name name, CacheKey source, int id, Attributes file) {
        return new SegmentUsage(
                name,
                source,
                id,
                footprint(file),
                file.blocks() * 512,
                file.mtime() * 1000 + file.mtimeNsec() / 1_000_000,
                (file.mode() & OWNED_MODE) == OWNED_MODE);
    }

    /** A segment as it is now, or null if it is gone. */
    static @Nullable SegmentUsage current(CacheDirectory cache, SegmentUsage segment) throws IOException {
        Attributes file = statIfPresent(cache.data(), segment.name);
        return file.isRegular() ? usageOf(segment.name, segment.source, segment.id, file) : null;
    }

    /** This scan with the indexes scanned again. They are few files, and grow without asking for space. */
    CacheUsageScan withCurrentSlots(CacheDirectory cache) throws IOException {
        List<SlotUsage> found = new ArrayList<>();
        long foundBytes = NativeBuffer.PAGE_BYTES + footprint(cache.indexes().stat());
        for (Name name : cache.indexes().names()) {
            long bytes = treeBytes(cache.indexes(), name);
            foundBytes += bytes;
            Matcher parts = SLOT.matcher(name.toString());
            if (parts.matches()) {
                found.add(new SlotUsage(name, sourceOf(parts), bytes));
            }
        }
        return new CacheUsageScan(segments, found, dataBytes, foundBytes);
    }

    CacheUsageScan withDataGrowth(long bytes) {
        return new CacheUsageScan(segments, slots, dataBytes + bytes, indexBytes);
    }

    CacheUsageScan withSegments(List<SegmentUsage> others) {
        return new CacheUsageScan(others, slots, dataBytes, indexBytes);
    }

    /** A file's name holds only the high half of its source's key. */
    private static CacheKey sourceOf(Matcher name) {
        return new CacheKey(Long.parseUnsignedLong(name.group(1), 16), 0);
    }

    static long treeBytes(Fd parent, Name name) throws IOException {
        Attributes file = statIfPresent(parent, name);
        long bytes = footprint(file);
        if (file.isDirectory()) {
            try (Fd directory = parent.openDirectory(name)) {
                for (Name child : directory.names()) {
                    bytes += treeBytes(directory, child);
                }
            } catch (ErrnoException e) {
                if (!e.isAbsent()) {
                    throw e;
                }
            }
        }
        return bytes;
    }

    private static Attributes statIfPresent(Fd directory, Name name) throws ErrnoException {
        try {
            return directory.stat(name, Fd.NOFOLLOW, 0);
        } catch (ErrnoException e) {
            if (e.isAbsent()) {
                return Attributes.NONE;
            }
            throw e;
        }
    }

    private static long footprint(Attributes file) {
        return Math.max(file.size(), file.blocks() * 512);
    }

    /** The sources that have data or an index here. */
    Set<CacheKey> sources() {
        return Stream.concat(
                        segments.stream().map(SegmentUsage::source),
                        slots.stream().map(SlotUsage::source))
                .collect(Collectors.toSet());
    }

    /** The part of the directory that belongs to some sources, without the files that all sources share. */
    CacheUsageScan only(Set<CacheKey> sources) {
        List<SegmentUsage> theirSegments = segments.stream()
                .filter(segment -> sources.contains(segment.source))
                .toList();
        List<SlotUsage> theirSlots =
                slots.stream().filter(slot -> sources.contains(slot.source)).toList();
        return new CacheUsageScan(
                theirSegments,
                theirSlots,
                theirSegments.stream().mapToLong(SegmentUsage::bytes).sum(),
                theirSlots.stream().mapToLong(SlotUsage::bytes).sum());
    }

    long totalBytes() {
        return dataBytes + indexBytes;
    }
}
