package io.balefs.sys;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharsetDecoder;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;

/**
 * Carries any bytes in a String, whatever the locale: UTF-8 where they are valid, and one lone surrogate (U+DC80 to
 * U+DCFF) for each byte that is not. Paths that users type travel this way.
 */
public final class ByteStrings {
    private static final int ESCAPE = 0xDC00;

    private ByteStrings() {}

    public static String decode(byte[] bytes) {
        CharsetDecoder decoder = UTF_8.newDecoder();
        ByteBuffer in = ByteBuffer.wrap(bytes);
        CharBuffer out = CharBuffer.allocate(bytes.length);
        while (decoder.decode(in, out, true).isError()) {
            out.put((char) (ESCAPE | (in.get() & 0xFF)));
        }
        return out.flip().toString();
    }

    public static byte[] encode(String text) {
        ByteArrayOutputStream out = new ByteArrayOutputStream(text.length());
        for (int i = 0; i < text.length(); ) {
            int point = text.codePointAt(i);
            i += Character.charCount(point);
            if (point < 0x80 || isEscape(point)) {
                out.write(point);
            } else {
                out.writeBytes(Character.toString(point).getBytes(UTF_8));
            }
        }
        return out.toByteArray();
    }

    /** Makes text safe for one line of a terminal or log: control characters and stray bytes become {@code \xNN}. */
    public static String printable(String text) {
        StringBuilder out = new StringBuilder();
        text.codePoints().forEach(point -> {
            if (Character.isISOControl(point) || isEscape(point)) {
                out.append("\\x").append(HexFormat.of().toHexDigits((byte) point));
            } else {
                out.appendCodePoint(point);
            }
        });
        return out.toString();
    }

    /** The pieces between separators, without the empty ones. */
    public static List<String> split(String text, char separator) {
        List<String> pieces = new ArrayList<>();
        for (int start = 0; start < text.length(); ) {
            int end = text.indexOf(separator, start);
            end = end < 0 ? text.length() : end;
            if (end > start) {
                pieces.add(text.substring(start, end));
            }
            start = end + 1;
        }
        return pieces;
    }

    private static boolean isEscape(int point) {
        return point >= ESCAPE + 0x80 && point <= ESCAPE + 0xFF;
    }
}
