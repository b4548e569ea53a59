package io.balefs.cli.pack;

import io.balefs.cli.common.Console;
import io.balefs.pack.Findings;
import io.balefs.util.HumanFormat;

/** Prints one kind of finding: its count under a heading, and a few of its paths. */
final class FindingsPrinter {
    private static final int EXAMPLES_SHOWN = 10;

    private FindingsPrinter() {}

    static void print(String heading, Findings.Group<?> group) {
        Console.result(heading + ": " + HumanFormat.count(group.count()));
        group.examples().stream().limit(EXAMPLES_SHOWN).forEach(path -> Console.result("  " + path));
        if (group.count() > EXAMPLES_SHOWN) {
            Console.result("  and " + HumanFormat.count(group.count() - EXAMPLES_SHOWN) + " more");
        }
    }
}
