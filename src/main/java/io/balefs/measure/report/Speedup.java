package io.balefs.measure.report;

import io.balefs.util.HumanFormat;
import java.util.function.DoubleFunction;

/** How many times as fast one thing is as another, and how to say so. A ratio below 1 means slower. */
public record Speedup(Estimate ratio) {
    /** A smaller change is reported as no change, however significant it is statistically. */
    public static final double MIN_CHANGE_PERCENT = 3;

    /** The change in speed, as a percentage. */
    public Estimate percent() {
        return ratio.map(times -> 100 * (times - 1));
    }

    public boolean isFaster() {
        return percent().sign(MIN_CHANGE_PERCENT) > 0;
    }

    public boolean isSlower() {
        return percent().sign(MIN_CHANGE_PERCENT) < 0;
    }

    /**
     * Whether more trials are unlikely to change {@link #isFaster}: the interval is on one side of the smallest change
     * that counts, or is narrow. Trials go on until this holds, and each look at the results is a chance to be fooled
     * by noise. So a gain's interval has to be narrower than that of no gain.
     */
    public boolean isSettled() {
        return percent().settles(MIN_CHANGE_PERCENT, isFaster() ? MIN_CHANGE_PERCENT / 3 : MIN_CHANGE_PERCENT);
    }

    public Tone tone() {
        if (!ratio.hasInterval()) {
            return Tone.UNSURE;
        }
        if (isSlower()) {
            return Tone.BAD;
        }
        return isFaster() ? Tone.GOOD : isSettled() ? Tone.NEUTRAL : Tone.UNSURE;
    }

    /** A few words without the interval, such as "2.1 times as fast". */
    public String brief() {
        if (isSlower()) {
            return HumanFormat.percent(-percent().mean()) + " slower";
        }
        return isFaster() ? HumanFormat.number(ratio.mean()) + " times as fast" : "no clear difference";
    }

    /** Words that follow "is" or "runs", with the interval, such as "12.0 % slower than raw (8.1 % to 15.7 %)". */
    public String against(String baseline) {
        if (isSlower()) {
            return brief() + " than " + baseline
                    + inParentheses(percent().map(change -> -change), HumanFormat::percent);
        }
        if (isFaster()) {
            return brief() + " as " + baseline + inParentheses(ratio, HumanFormat::number);
        }
        return "not clearly faster or slower than " + baseline
                + inParentheses(
                        percent(),
                        change -> HumanFormat.percent(Math.abs(change)) + (change < 0 ? " slower" : " faster"));
    }

    private static String inParentheses(Estimate estimate, DoubleFunction<String> number) {
        return estimate.hasInterval() ? " (" + estimate.formatInterval(number) + ")" : "";
    }
}
