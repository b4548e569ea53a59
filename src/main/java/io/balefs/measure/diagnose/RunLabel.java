package io.balefs.measure.diagnose;

import io.balefs.util.HumanFormat;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The conditions under which a job ran: warm or cold caches, checkpoints on or off, and the number of nodes. A
 * condition that the user did not state is null.
 */
public record RunLabel(
        @Nullable Boolean warm,
        @Nullable Boolean checkpoints,
        @Nullable Integer nodes) {
    public static final RunLabel NONE = new RunLabel(null, null, null);

    private static final Pattern WORD = Pattern.compile(
            "[-_,+ ]*(?:(cold|warm)|(?:checkpoints?|ckpt)[-_ ]?(on|off)|nodes?[-_=: ]?([1-9]\\d{0,6})|([1-9]\\d{0,6})[-_ ]?nodes?)[-_,+ ]*");

    /** Parses words such as "warm,checkpoint-off,8-nodes". Returns null if the text contains anything else. */
    public static @Nullable RunLabel parse(String text) {
        RunLabel label = NONE;
        Matcher word = WORD.matcher(text.toLowerCase(Locale.ROOT));
        do {
            if (!word.lookingAt()) {
                return null;
            }
            String nodes = word.group(3) != null ? word.group(3) : word.group(4);
            label = label.with(new RunLabel(
                    word.group(1) == null ? null : word.group(1).equals("warm"),
                    word.group(2) == null ? null : word.group(2).equals("on"),
                    nodes == null ? null : Integer.valueOf(nodes)));
            word.region(word.end(), word.regionEnd());
        } while (word.regionStart() < word.regionEnd());
        return label;
    }

    /** Combines two labels. Where both state a condition, {@code other} wins. */
    public RunLabel with(RunLabel other) {
        return new RunLabel(
                other.warm != null ? other.warm : warm,
                other.checkpoints != null ? other.checkpoints : checkpoints,
                other.nodes != null ? other.nodes : nodes);
    }

    boolean labelledCold() {
        return Boolean.FALSE.equals(warm);
    }

    boolean labelledWarm() {
        return Boolean.TRUE.equals(warm);
    }

    boolean labelledCheckpointsOff() {
        return Boolean.FALSE.equals(checkpoints);
    }

    @Override
    public String toString() {
        return Stream.of(
                        warm == null ? "" : warm ? "warm" : "cold",
                        checkpoints == null ? "" : checkpoints ? "checkpoint-on" : "checkpoint-off",
                        nodes == null ? "" : HumanFormat.count(nodes, "node", "nodes"))
                .filter(word -> !word.isEmpty())
                .collect(Collectors.joining(", "));
    }
}
