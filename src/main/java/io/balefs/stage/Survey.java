package io.balefs.stage;

import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What the cache directory holds at one moment. File sizes are the only account of space there is, so no crash can
 * leave it wrong.
 *
 * @param segments least recently used first
 */
record Survey(List<Segment> segments, long dataBytes, long indexBytes) {
    private static final Pattern SEGMENT = Pattern.compile("([0-9a-f]{16})-(\\d{1,9})\\.seg");

    /** A file of cached data. Its modification time is when it was last used. */
    record Segment(Name name, Key source, int id, long bytes, long writtenBytes, long usedAtMillis) {}

    static Name segmentName(Key source, int id) {
        return Name.of(source.hex() + "-" + id + ".seg");
    }

    static Survey take(CacheDirectory cache) throws IOException {
        List<Segment> segments = new ArrayList<>();
        long dataBytes = cache.data().stat().size();
        for (Name name : cache.data().names()) {
            Attributes file = statIfPresent(cache.data(), name);
            dataBytes += footprint(file);
            Matcher parts = SEGMENT.matcher(name.toString());
            if (file.isRegular() && parts.matches()) {
                segments.add(new Segment(
                        name,
                        new Key(Long.parseUnsignedLong(parts.group(1), 16), 0),
                        Integer.parseInt(parts.group(2)),
                        footprint(file),
                        file.blocks() * 512,
                        file.mtime() * 1000 + file.mtimeFraction() / 1_000_000));
            }
        }
        segments.sort(Comparator.comparingLong(Segment::usedAtMillis));
        return new Survey(segments, dataBytes, NativeBuffer.PAGE_BYTES + treeBytes(cache.indexes(), Name.of(".")));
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

    long totalBytes() {
        return dataBytes + indexBytes;
    }
}
