package io.balefs.cli;

import io.balefs.control.Json;
import io.balefs.sys.Text;
import java.io.IOException;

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
}
