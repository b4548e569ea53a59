package io.balefs.cli;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.sys.Failure;
import io.balefs.sys.Text;
import java.io.BufferedInputStream;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.Charset;
import org.apache.commons.io.ByteOrderMark;
import org.apache.commons.io.input.BOMInputStream;
import org.jspecify.annotations.Nullable;

/**
 * A file with one path a line, as people save it: UTF-8 or plain bytes, or UTF-16 or -32 with a byte-order mark; LF,
 * CRLF or CR line ends; blank lines. It is streamed, so it can be of any length.
 */
final class PathList {
    private static final int MOST_LINE_BYTES = 65_536;

    private final String name;
    private final boolean unicode;
    private final java.io.Reader in;
    private long lineNumber;
    private boolean afterCarriageReturn;

    PathList(String name, InputStream stream) throws IOException {
        this.name = name;
        BOMInputStream marked = BOMInputStream.builder()
                .setInputStream(new BufferedInputStream(stream))
                .setByteOrderMarks(
                        ByteOrderMark.UTF_8,
                        ByteOrderMark.UTF_16LE,
                        ByteOrderMark.UTF_16BE,
                        ByteOrderMark.UTF_32LE,
                        ByteOrderMark.UTF_32BE)
                .get();
        unicode = marked.hasBOM() && !marked.hasBOM(ByteOrderMark.UTF_8);
        in = new BufferedReader(
                new InputStreamReader(marked, unicode ? Charset.forName(marked.getBOMCharsetName()) : ISO_8859_1));
    }

    /** The next line that is not blank, or null at the end. */
    @Nullable
    String next() throws IOException {
        for (String line; (line = readLine()) != null; ) {
            String text = unicode ? line : Text.decode(line.getBytes(ISO_8859_1));
            // Lists that were joined have a mark at the start of each part; DOS ends a file with Ctrl-Z.
            text = text.startsWith("\uFEFF") ? text.substring(1) : text;
            if (!text.isBlank() && !text.equals("\u001A")) {
                return text;
            }
        }
        return null;
    }

    private @Nullable String readLine() throws IOException {
        StringBuilder line = new StringBuilder();
        lineNumber++;
        for (int next; (next = in.read()) >= 0; ) {
            boolean endOfCrLf = afterCarriageReturn && next == '\n';
            afterCarriageReturn = next == '\r';
            if (next == 0 || line.length() > MOST_LINE_BYTES) {
                throw new Failure(name + " is not a list of paths: line " + lineNumber
                        + (next == 0 ? " has a NUL byte" : " is longer than 64 KiB")
                        + ". Save it as UTF-8 text, one path a line.");
            }
            if (next != '\r' && next != '\n') {
                line.append((char) next);
            } else if (!endOfCrLf) {
                return line.toString();
            }
        }
        return line.isEmpty() ? null : line.toString();
    }

    /** A line without the padding and quotes that editors and spreadsheets add. A real name may have those too. */
    static String tidied(String line) {
        String text = line.strip();
        boolean quoted = text.length() > 2 && text.startsWith("\"") && text.endsWith("\"");
        return quoted ? text.substring(1, text.length() - 1).replace("\"\"", "\"") : text;
    }
}
