package io.balefs.util;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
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
 * The lines of a text file as people save it: UTF-8 or plain bytes, or UTF-16 or -32 with a byte-order mark; LF, CRLF or
 * CR line ends. It is streamed, so it can be of any length.
 */
public final class LineReader {
    private static final int MAX_LINE_BYTES = 65_536;

    private final String name;
    private final boolean unicode;
    private final java.io.Reader in;
    private long lineNumber;
    private boolean afterCarriageReturn;

    public LineReader(String name, InputStream stream) throws IOException {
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

    /** The whole of a file that should be small, with LF line ends. */
    public static String read(String path, int maxBytes) throws IOException {
        try (Fd file = Fd.open(path, Fd.O_RDONLY)) {
            LineReader lines = new LineReader(path, FdStreams.input(file));
            StringBuilder text = new StringBuilder();
            for (String line; (line = lines.next()) != null; ) {
                if (text.append(line).append('\n').length() > maxBytes) {
                    throw new UserError(path + " is larger than the limit of " + HumanFormat.size(maxBytes));
                }
            }
            return text.toString();
        } catch (ErrnoException e) {
            throw new UserError("cannot read " + path, e);
        }
    }

    /** The number of the line that was read last, counted from 1. */
    public long lineNumber() {
        return lineNumber;
    }

    /** The next line, or null at the end. */
    public @Nullable String next() throws IOException {
        String line = readLine();
        if (line == null) {
            return null;
        }
        String text = unicode ? line : ByteStrings.decode(line.getBytes(ISO_8859_1));
        // Files that were joined have a byte-order mark at the start of each part; DOS ends a file with Ctrl-Z.
        return text.equals("\u001A") ? "" : text.startsWith("\uFEFF") ? text.substring(1) : text;
    }

    /** The next line that is not blank, or null at the end. */
    public @Nullable String nextFilled() throws IOException {
        String line;
        do {
            line = next();
        } while (line != null && line.isBlank());
        return line;
    }

    private @Nullable String readLine() throws IOException {
        StringBuilder line = new StringBuilder();
        lineNumber++;
        for (int next; (next = in.read()) >= 0; ) {
            boolean endOfCrLf = afterCarriageReturn && next == '\n';
            afterCarriageReturn = next == '\r';
            if (next == 0 || line.length() > MAX_LINE_BYTES) {
                throw new UserError(name + " is not plain text: line " + lineNumber
                        + (next == 0 ? " has a NUL byte" : " is longer than 64 KiB") + ". Save it as UTF-8.");
            }
            if (next != '\r' && next != '\n') {
                line.append((char) next);
            } else if (!endOfCrLf) {
                return line.toString();
            }
        }
        return line.isEmpty() ? null : line.toString();
    }
}
