package io.balefs.measure.report;

import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.stream.Collectors;

/**
 * What every report opens with. The components are JSON keys.
 *
 * @param recommendation what to do, in one plain sentence
 * @param reason the figures behind the recommendation
 * @param confidence how sure the recommendation is, and why
 * @param commands the shell commands to run next. A word in capitals stands for something that the user fills in
 */
public record Summary(Tone tone, String recommendation, String reason, String confidence, List<String> commands) {
    private static final int MAX_REPEATS = 256;

    public static final String RANGES = "The ranges are 95 % confidence intervals.";

    /** The summary of a result that was saved before reports had one. */
    static final Summary NONE = new Summary(Tone.NEUTRAL, "", "", "", List.of());

    /** The confidence of a verdict that rests on this many trials of each case. */
    public static String confidenceOf(int trials, boolean settled) {
        if (trials < 2) {
            return "Low. One trial gives no interval, so any difference may be noise.";
        }
        return (settled
                        ? "High. " + trials + " trials of each case agree."
                        : "Low. After " + trials + " trials of each case, the results still vary too much to be sure.")
                + " " + RANGES;
    }

    /** The value of {@code --repeats} to suggest when this many trials have not settled a verdict. */
    public static int moreRepeats(int trials) {
        return Math.min(MAX_REPEATS, Math.max(3, 2 * trials));
    }

    /** A command line for balefs, with each word quoted as a shell needs it. */
    public static String command(List<String> words) {
        return words.stream().map(HumanFormat::shellWord).collect(Collectors.joining(" ", "balefs ", ""));
    }

    public static String command(String... words) {
        return command(List.of(words));
    }

    public Summary withCommands(List<String> others) {
        return new Summary(tone, recommendation, reason, confidence, others);
    }

    Summary doubted(String doubt) {
        return new Summary(Tone.UNSURE, recommendation, reason, "Low. " + doubt, commands);
    }

    Summary simulated() {
        return new Summary(tone, recommendation, reason, confidence + " The figures are simulated.", commands);
    }
}
