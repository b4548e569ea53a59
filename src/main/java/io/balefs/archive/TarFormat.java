package io.balefs.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.sys.Attributes;
import io.balefs.sys.Text;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.apache.commons.compress.archivers.tar.TarUtils;
import org.jspecify.annotations.Nullable;

/**
 * ustar, GNU and pax. Commons Compress is lenient where this must not be: it takes a cut between two members for the end,
 * ignores header checksums, reads headers of any size, and loses the bytes of a pax name that is not UTF-8. So the
 * stream under it is counted, and each member's headers are kept to be looked at again.
 */
final class TarFormat implements Archive.Format {
    private static final int BLOCK = Archive.BLOCK_BYTES;
    private static final int MOST_HEADER_BYTES = 4 << 20;
    private static final int SIZE_FIELD = 124;
    private static final int TYPE_FIELD = 156;
    private static final byte VOLUME_LABEL = 'V';
    private static final byte CONTINUATION = 'M';

    private final Tap tap;
    private final boolean plain;
    private long offset;

    TarFormat(InputStream in, boolean plain) {
        this.tap = new Tap(in);
        this.plain = plain;
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public void read(Archive.Visitor visitor) throws IOException {
        TarArchiveInputStream tar = new TarArchiveInputStream(tap, BLOCK, ISO_8859_1.name());
        while (true) {
            int padding = (int) (-tap.position & (BLOCK - 1));
            offset = tap.position + padding;
            ByteArrayOutputStream seen = new ByteArrayOutputStream();
            tap.copy = seen;
            TarArchiveEntry entry = Refusal.guard(tar::getNextEntry);
            tap.copy = null;
            byte[] headers = Arrays.copyOfRange(seen.toByteArray(), Math.min(padding, seen.size()), seen.size());
            if (entry == null) {
                checkEnd(headers);
                return;
            }
            ArchiveMember member = describe(entry, Refusal.guard(() -> paxRecords(headers)));
            MemberStream data = new MemberStream(tar, member.size());
            if (entry.getLinkFlag() != VOLUME_LABEL) {
                visitor.visit(member, data);
            }
            data.drain();
            Refusal.guard(() -> tar.skip(Long.MAX_VALUE)); // what an incremental dump keeps in a directory's member
        }
    }

    /** Reading to the very end also checks the compressor's own checksum. */
    private void checkEnd(byte[] marker) throws Refusal {
        if (marker.length < BLOCK) {
            throw new Refusal("it is truncated: it ends without tar's end marker");
        }
        for (byte[] rest = marker; rest.length > 0; rest = Refusal.guard(() -> tap.readNBytes(64 << 10))) {
            if (!Arrays.equals(rest, new byte[rest.length])) {
                throw new Refusal("it is corrupt, or several tars were joined: more data follows an end marker");
            }
        }
    }

    private ArchiveMember describe(TarArchiveEntry entry, Map<String, String> pax) throws Refusal {
        if (!entry.isCheckSumOK() || entry.getLinkFlag() == CONTINUATION) {
            throw new Refusal(
                    entry.isCheckSumOK()
                            ? "it is a later volume of a multi-volume tar"
                            : "it is corrupt: a header fails its checksum");
        }
        int type = entry.isSymbolicLink()
                ? Attributes.SYMLINK
                : entry.isDirectory() || entry.getLinkFlag() == 'D'
                        ? Attributes.DIRECTORY
                        : entry.isFIFO()
                                ? Attributes.FIFO
                                : entry.isCharacterDevice()
                                        ? Attributes.CHARACTER_DEVICE
                                        : entry.isBlockDevice() ? Attributes.BLOCK_DEVICE : Attributes.REGULAR;
        return new ArchiveMember(
                pax.getOrDefault(
                        "GNU.sparse.name",
                        pax.getOrDefault("path", Text.decode(entry.getName().getBytes(ISO_8859_1)))),
                type | (entry.getMode() & 07777),
                (int) entry.getLongUserId(),
                (int) entry.getLongGroupId(),
                Attributes.encodeDevice(entry.getDevMajor(), entry.getDevMinor()),
                type == Attributes.REGULAR && !entry.isLink() ? entry.getRealSize() : 0,
                entry.getLastModifiedTime().toInstant(),
                pax.getOrDefault("linkpath", Text.decode(entry.getLinkName().getBytes(ISO_8859_1))),
                entry.isLink(),
                plain && !entry.isSparse() ? tap.position : -1);
    }

    /** The records of a member's pax headers, each of which is "LENGTH KEY=VALUE\n". */
    private static Map<String, String> paxRecords(byte[] headers) throws Refusal {
        Map<String, String> records = new HashMap<>();
        for (int at = 0; at + BLOCK <= headers.length && "xXgLK".indexOf(headers[at + TYPE_FIELD]) >= 0; ) {
            if (!TarUtils.verifyCheckSum(Arrays.copyOfRange(headers, at, at + BLOCK))) {
                throw new Refusal("it is corrupt: a header fails its checksum");
            }
            int size = Math.toIntExact(TarUtils.parseOctalOrBinary(headers, at + SIZE_FIELD, TarConstants.SIZELEN));
            String text = Character.toLowerCase(headers[at + TYPE_FIELD]) == 'x'
                    ? new String(headers, at + BLOCK, size, ISO_8859_1)
                    : "";
            for (int start = 0, end; start < text.length() && text.charAt(start) > '0'; start = end) {
                int space = text.indexOf(' ', start);
                int equals = text.indexOf('=', space);
                end = start + Integer.parseInt(text.substring(start, space));
                records.put(
                        text.substring(space + 1, equals),
                        Text.decode(text.substring(equals + 1, end - 1).getBytes(ISO_8859_1)));
            }
            at += BLOCK + ((size + BLOCK - 1) & -BLOCK);
        }
        records.values().removeIf(String::isEmpty);
        return records;
    }

    /** Counts what passes, and keeps a bounded copy when asked to. */
    private static final class Tap extends InputStream {
        private final InputStream in;
        long position;

        @Nullable
        ByteArrayOutputStream copy;

        Tap(InputStream in) {
            this.in = in;
        }

        @Override
        public int read() throws IOException {
            byte[] one = new byte[1];
            return read(one, 0, 1) < 0 ? -1 : one[0] & 0xFF;
        }

        @Override
        public int read(byte[] into, int at, int length) throws IOException {
            int count = in.read(into, at, length);
            position += Math.max(0, count);
            if (copy != null && count > 0) {
                copy.write(into, at, count);
                if (copy.size() > MOST_HEADER_BYTES) {
                    throw new Refusal("a member's headers are beyond the limit of 4 MiB");
                }
            }
            return count;
        }
    }
}
