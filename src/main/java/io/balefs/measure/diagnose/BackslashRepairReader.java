package io.balefs.measure.diagnose;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.Reader;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Turns the backslashes in a trace's names into slashes, so that a JSON parser accepts them. Older releases of the
 * profiler copy names into the trace without escaping them, so a Windows path reads as a series of broken escapes.
 * Newer releases make the same replacement themselves.
 *
 * <p>The escapes that can matter in a valid trace keep their meaning: a quote, a slash and a character's code.
 */
final class BackslashRepairReader extends Reader {
    /**
     * Matches an escape that is kept. A quote that a comma and the next key follow is the end of a name, because valid
     * JSON cannot go on in that way after an escaped quote.
     */
    private static final Pattern ESCAPE = Pattern.compile("\\\\(?:[\\\\/]|u\\p{XDigit}{4}|\"(?!,\\s{0,16}\"\\w))");

    /** More than the pattern can look at after a backslash. */
    private static final int LOOKAHEAD_CHARS = 32;

    private final BufferedReader in;
    private boolean insideEscape;

    BackslashRepairReader(Reader in) {
        this.in = new BufferedReader(in);
    }

    @Override
    public int read(char[] into, int at, int length) throws IOException {
        int count = in.read(into, at, length);
        Matcher escape = null;
        for (int i = 0; i < count; i++) {
            if (into[at + i] != '\\') {
                insideEscape = false;
            } else if (insideEscape) {
                insideEscape = false;
                into[at + i] = '/';
            } else {
                if (escape == null) {
                    escape = ESCAPE.matcher(new String(into, at, count) + peek());
                }
                insideEscape = escape.region(i, escape.regionEnd()).lookingAt();
                into[at + i] = insideEscape ? '\\' : '/';
            }
        }
        return count;
    }

    /** Returns the next few characters without consuming them. */
    private String peek() throws IOException {
        StringBuilder ahead = new StringBuilder();
        in.mark(LOOKAHEAD_CHARS);
        for (int next; ahead.length() < LOOKAHEAD_CHARS && (next = in.read()) >= 0; ) {
            ahead.append((char) next);
        }
        in.reset();
        return ahead.toString();
    }

    @Override
    public void close() throws IOException {
        in.close();
    }
}
