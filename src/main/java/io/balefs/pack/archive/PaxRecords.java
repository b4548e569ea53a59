package io.balefs.pack.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.sys.ByteStrings;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** The records of pax headers, which replace fields of a tar's ordinary headers. Each is "LENGTH KEY=VALUE\n". */
final class PaxRecords {
    static final String SPARSE = "GNU.sparse.";

    private static final Pattern RECORD_START = Pattern.compile("[ \\t]*(\\d{1,9})[ \\t]+([^=]*)=");
    private static final Pattern EXTENDED_ATTRIBUTE =
            Pattern.compile("(SCHILY|LIBARCHIVE)\\.(xattr|acl)\\.|RHT\\.security\\.");

    /** Other records are dropped, so that a run of global headers cannot fill the memory. */
    private static final Set<String> USED_KEYS = Set.of(
            "path",
            "linkpath",
            "size",
            "uid",
            "gid",
            "mtime",
            "GNU.volume.filename",
            SPARSE + "name",
            SPARSE + "size",
            SPARSE + "realsize",
            SPARSE + "map");

    private final Map<String, String> values = new HashMap<>();
    private boolean hasExtendedAttributes;

    /** The records that a member starts with, if these are the tar's global ones. */
    PaxRecords copy() {
        PaxRecords copy = new PaxRecords();
        copy.values.putAll(values);
        return copy;
    }

    /** Adds the records in the body of one header. */
    void add(byte[] body) throws ArchiveException {
        String text = new String(body, ISO_8859_1);
        Matcher record = RECORD_START.matcher(text);
        List<String> pieces = new ArrayList<>();
        for (int start = 0, end; start < text.length() && text.charAt(start) != 0; start = end) {
            if (text.charAt(start) == '\n') { // some writers leave blank lines between the records
                end = start + 1;
                continue;
            }
            end = record.region(start, text.length()).lookingAt() ? start + Integer.parseInt(record.group(1)) : -1;
            if (end < 0 || end <= record.end() || end > text.length() || text.charAt(end - 1) != '\n') {
                throw ArchiveException.corrupt("a pax header has a malformed record");
            }
            String key = record.group(2);
            String value = text.substring(record.end(), end - 1);
            if (key.equals(SPARSE + "offset") || key.equals(SPARSE + "numbytes")) {
                pieces.add(value);
            } else if (value.isEmpty()) {
                values.remove(key);
            } else if (USED_KEYS.contains(key)) {
                values.put(key, ByteStrings.decode(value.getBytes(ISO_8859_1)));
            }
            hasExtendedAttributes |= EXTENDED_ATTRIBUTE.matcher(key).lookingAt();
        }
        if (!pieces.isEmpty()) {
            values.put(SPARSE + "map", String.join(",", pieces));
        }
    }

    @Nullable
    String get(String key) {
        return values.get(key);
    }

    String get(String key, String otherwise) {
        return values.getOrDefault(key, otherwise);
    }

    /** Whether there was a record for an extended attribute or an ACL. */
    boolean hasExtendedAttributes() {
        return hasExtendedAttributes;
    }
}
