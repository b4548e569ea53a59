package io.balefs.cli.common;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Json;
import java.io.IOException;

/** Results go to standard output, everything else to standard error. Users' text is shown, never interpreted. */
public final class Console {

    private Console() {}

    public static void result(String line) {
        System.out.println(ByteStrings.printable(line));
    }

    public static void json(Object report) throws IOException {
        json(report, true);
    }

    public static void json(Object report, boolean indented) throws IOException {
        // As bytes, Jackson escapes the lone surrogates that stand for bytes which are not UTF-8.
        System.out.write((indented ? Json.MAPPER.writerWithDefaultPrettyPrinter() : Json.MAPPER.writer())
                .writeValueAsBytes(report));
        System.out.println();
    }

    public static boolean isTerminal(Fd stream) {
        try {
            String file = ByteStrings.decode(Fd.CWD.readlink(Name.of(stream.procPath())));
            return file.startsWith("/dev/pts/") || file.startsWith("/dev/tty");
        } catch (ErrnoException e) {
            return false;
        }
    }

    /** Under systemd, journald adds the time to each line itself, and takes the line's priority from a prefix. */
    public static void adaptLogToJournald() {
        String stream = System.getenv("JOURNAL_STREAM");
        try {
            if (stream != null && stream.endsWith(":" + Fd.STANDARD_ERROR.stat().inode())) {
                System.setProperty("org.slf4j.simpleLogger.showDateTime", "false");
                System.setProperty("org.slf4j.simpleLogger.warnLevelString", "<4>warning:");
            }
        } catch (ErrnoException e) {
            // Standard error is closed, so nothing will be logged.
        }
    }

    public static void note(String line) {
        System.err.println(ByteStrings.printable(line));
    }

    public static void error(String message) {
        note("balefs: " + message);
    }
}
