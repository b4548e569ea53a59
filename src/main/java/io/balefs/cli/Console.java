package io.balefs.cli;

import io.balefs.control.Json;
import io.balefs.sys.Text;
import java.io.IOException;
import java.util.Locale;

/** Results go to standard output, everything else to standard error. Users' text is shown, never interpreted. */
final class Console {
    private Console() {}

    static void result(String line) {
        System.out.println(Text.printable(line));
    }

    static void json(Object report) throws IOException {
        // As bytes, Jackson escapes the lone surrogates that stand for bytes which are not UTF-8.
        System.out.write(Json.MAPPER.writerWithDefaultPrettyPrinter().writeValueAsBytes(report));
        System.out.println();
    }

    static void note(String line) {
        System.err.println(Text.printable(line));
    }

    static void error(String message) {
        note("balefs: " + message);
    }

    static String count(long number) {
        return String.format(Locale.ROOT, "%,d", number);
    }

    static String count(long number, String singular, String plural) {
        return count(number) + " " + (number == 1 ? singular : plural);
    }

    static String size(long bytes) {
        int power = bytes < 1024 ? 0 : (63 - Long.numberOfLeadingZeros(bytes)) / 10;
        return power == 0
                ? bytes + " B"
                : String.format(Locale.ROOT, "%.1f %siB", bytes / Math.pow(1024, power), "KMGTPE".charAt(power - 1));
    }
}
