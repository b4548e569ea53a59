package io.balefs.util;

/** Writes the words of a command that a message asks the user to type. */
public final class ShellWords {
    private ShellWords() {}

    /** The text as one word for a POSIX shell, in quotes only if it needs them. */
    public static String quoted(String text) {
        return text.matches("[\\w/.,:@%+=-]+") ? text : "'" + text.replace("'", "'\\''") + "'";
    }
}
