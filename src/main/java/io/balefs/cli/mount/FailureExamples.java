package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.util.HumanFormat;
import java.util.List;

/** Prints the first few of the paths that a command could not deal with. */
final class FailureExamples {
    private static final int SHOWN = 20;

    private FailureExamples() {}

    /** Prints nothing if the count is 0. */
    static void print(String heading, List<String> examples, long count) {
        if (count == 0) {
            return;
        }
        Console.error(heading);
        examples.stream().limit(SHOWN).forEach(line -> Console.note("  " + line));
        if (count > SHOWN) {
            Console.note("  and " + HumanFormat.count(count - SHOWN) + " more");
        }
    }
}
