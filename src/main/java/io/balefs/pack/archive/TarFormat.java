package io.balefs.pack.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.apache.commons.compress.archivers.tar.TarUtils;
import org.jspecify.annotations.Nullable;

/**
 * Reads ustar, GNU and pax tars. Commons Compress is lenient where an import must not be: it takes a cut between two
 * members for the end, ignores header checksums, reads headers of any size, and loses the bytes of a pax name that is
 * not UTF-8. So a {@link TarHeaderFilter} under the library keeps each member's headers, and this class checks them
 * again.
 */
final class TarFormat implements ArchiveFormat {
    private static final int BLOCK = TarBlocks.BYTES;
    private static final byte VOLUME_LABEL = 'V';
    private static final byte DUMPED_DIRECTORY = 'D';
    private static final byte CONTINUATION = 'M';

    private final TarHeaderFilter filter;
    private final boolean uncompressed;
    private long offset;

    private static final class EntryReader extends TarArchiveInputStream {
        EntryReader(InputStream in) {
            super(in, BLOCK, ISO_8859_1.name());
        }

        /** Keeps the library from skipping as many bytes as the current entry's size field gives. */
        void forgetEntry() {
            setCurrentEntry(null);
        }
    }

    TarFormat(InputStream in, boolean uncompressed) {
        this.filter = new TarHeaderFilter(in);
        this.uncompressed = uncompressed;
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public void read(MemberVisitor visitor) throws IOException {
        EntryReader tar = new EntryReader(filter);
        while (true) {
            int padding = (int) (-filter.position() & (BLOCK - 1));
            offset = filter.position() + padding;
            ByteArrayOutputStream seen = new ByteArrayOutputStream();
            filter.copyHeadersTo(seen);
            TarArchiveEntry entry = ArchiveException.translateFailures(tar::getNextEntry);
            filter.stopCopying();
            byte[] headers = Arrays.copyOfRange(seen.toByteArray(), Math.min(padding, seen.size()), seen.size());
            if (entry == null) {
                checkEnd(headers);
                return;
            }
            Map<String, String> pax = ArchiveException.translateFailures(() -> paxRecords(headers));
            ArchiveMember member = ArchiveException.translateFailures(() -> describe(entry, pax));
            MemberStream data = new MemberStream(
                    sparseSize(pax) == null
                            ? tar
                            : ArchiveException.translateFailures(() -> new SparseStream(tar, pax)),
                    member.size());
            if (entry.getLinkFlag() != VOLUME_LABEL) {
                visitor.visit(member, data);
            }
            data.drain();
            if (!member.hasData()) {
                tar.forgetEntry();
                if (hasBody(entry)) {
                    new MemberStream(filter, (entry.getSize() + BLOCK - 1) & -BLOCK).drain();
                }
            }
        }
    }

    /**
     * Whether data follows the header of a member that is not a regular file. Some writers put the file's size in the
     * header of a link or a directory with no data after it, so the size alone does not say. Data does follow a
     * directory in an incremental dump, where it lists the names, and some writers repeat a file's data after each of
     * its hard links.
     */
    private boolean hasBody(TarArchiveEntry entry) throws ArchiveException {
        return entry.getSize() > 0
                && (entry.getLinkFlag() == DUMPED_DIRECTORY || (entry.isLink() && !filter.isAtHeader()));
    }

    /**
     * Requires an end marker with only zeros after it. Reading to the very end also checks the compressor's own
     * checksum.
     */
    private void checkEnd(byte[] marker) throws ArchiveException {
        if (marker.length < BLOCK) {
            throw new ArchiveException("it is truncated: it ends without tar's end marker");
        }
        for (byte[] rest = marker;
                rest.length > 0;
                rest = ArchiveException.translateFailures(() -> filter.readNBytes(64 << 10))) {
            if (!Arrays.equals(rest, new byte[rest.length])) {
                throw new ArchiveException(
                        "it is corrupt, or several tars were joined: more data follows an end marker");
            }
        }
    }

    private ArchiveMember describe(TarArchiveEntry entry, Map<String, String> pax) throws ArchiveException {
        if (!entry.isCheckSumOK() || entry.getLinkFlag() == CONTINUATION) {
            throw new ArchiveException(
                    entry.isCheckSumOK()
                            ? "it is a later volume of a multi-volume tar"
                            : "it is corrupt: a header fails its checksum");
        }
        String sparseSize = sparseSize(pax);
        int type = entry.isSymbolicLink()
                ? Attributes.SYMLINK
                : entry.isDirectory() || entry.getLinkFlag() == DUMPED_DIRECTORY
                        ? Attributes.DIRECTORY
                        : entry.isFIFO()
                                ? Attributes.FIFO
                                : entry.isCharacterDevice()
                                        ? Attributes.CHARACTER_DEVICE
                                        : entry.isBlockDevice() ? Attributes.BLOCK_DEVICE : Attributes.REGULAR;
        return new ArchiveMember(
                pax.getOrDefault(
                        SparseStream.KEY + "name",
                        pax.getOrDefault(
                                "path", ByteStrings.decode(entry.getName().getBytes(ISO_8859_1)))),
                type | (entry.getMode() & 07777),
                (int) entry.getLongUserId(),
                (int) entry.getLongGroupId(),
                Attributes.encodeDevice(entry.getDevMajor(), entry.getDevMinor()),
                type != Attributes.REGULAR || entry.isLink()
                        ? 0
                        : sparseSize == null ? entry.getRealSize() : Long.parseLong(sparseSize),
                entry.getLastModifiedTime().toInstant(),
                pax.getOrDefault(
                        "linkpath", ByteStrings.decode(entry.getLinkName().getBytes(ISO_8859_1))),
                entry.isLink(),
                uncompressed && !entry.isSparse() && sparseSize == null
                        ? filter.position()
                        : ArchiveMember.NOT_CONTIGUOUS);
    }

    private static @Nullable String sparseSize(Map<String, String> pax) {
        return pax.getOrDefault(SparseStream.KEY + "realsize", pax.get(SparseStream.KEY + "size"));
    }

    /** The records of a member's pax headers, each of which is "LENGTH KEY=VALUE\n". */
    private static Map<String, String> paxRecords(byte[] headers) throws ArchiveException {
        Map<String, String> records = new HashMap<>();
        List<String> pieces = new ArrayList<>();
        for (int at = 0; at + BLOCK <= headers.length && "xXgLK".indexOf(headers[at + TarBlocks.TYPE_FIELD]) >= 0; ) {
            if (!TarUtils.verifyCheckSum(Arrays.copyOfRange(headers, at, at + BLOCK))) {
                throw new ArchiveException("it is corrupt: a header fails its checksum");
            }
            int size = Math.toIntExact(
                    TarUtils.parseOctalOrBinary(headers, at + TarBlocks.SIZE_FIELD, TarConstants.SIZELEN));
            String text = Character.toLowerCase(headers[at + TarBlocks.TYPE_FIELD]) == 'x'
                    ? new String(headers, at + BLOCK, size, ISO_8859_1)
                    : "";
            for (int start = 0, end; start < text.length() && text.charAt(start) > '0'; start = end) {
                int space = text.indexOf(' ', start);
                int equals = text.indexOf('=', space);
                end = start + Integer.parseInt(text.substring(start, space));
                String key = text.substring(space + 1, equals);
                String value =
                        ByteStrings.decode(text.substring(equals + 1, end - 1).getBytes(ISO_8859_1));
                if (key.equals(SparseStream.KEY + "offset") || key.equals(SparseStream.KEY + "numbytes")) {
                    pieces.add(value);
                } else {
                    records.put(key, value);
                }
            }
            at += BLOCK + ((size + BLOCK - 1) & -BLOCK);
        }
        records.putIfAbsent(SparseStream.KEY + "map", String.join(",", pieces));
        records.values().removeIf(String::isEmpty);
        return records;
    }
}
