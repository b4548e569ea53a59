package io.balefs.util;

import java.math.BigDecimal;
import java.util.Locale;

/** Numbers and words as people read them, under any locale. */
public final class HumanFormat {
    private HumanFormat() {}

    public static String count(long number) {
        return String.format(Locale.ROOT, "%,d", number);
    }

    public static String count(long number, String singular, String plural) {
        return count(number) + " " + (number == 1 ? singular : plural);
    }

    /** A number with three significant digits, or with all the digits before the point if those are more. */
    public static String number(double value) {
        return Math.abs(value) >= 100 || value == 0
                ? count(Math.round(value))
                : BigDecimal.valueOf(value)
                        .round(new java.math.MathContext(3))
                        .stripTrailingZeros()
                        .toPlainString();
    }

    /** A size in binary units, such as "1.5 MiB". */
    public static String size(long bytes) {
        int power = bytes < 1024 ? 0 : (63 - Long.numberOfLeadingZeros(bytes)) / 10;
        return power == 0
                ? bytes + " B"
                : String.format(Locale.ROOT, "%.1f %siB", bytes / Math.pow(1024, power), "KMGTPE".charAt(power - 1));
    }

    /** A size in decimal units, such as "1.5 MB", in which storage is sold and rates are given. */
    public static String decimalSize(double bytes) {
        int power = Math.abs(bytes) < 1000 ? 0 : Math.min(6, (int) (Math.log10(Math.abs(bytes)) / 3));
        return number(bytes / Math.pow(1000, power)) + " " + (power == 0 ? "" : "KMGTPE".charAt(power - 1)) + "B";
    }

    public static String seconds(double seconds) {
        double size = Math.abs(seconds);
        return size >= 1 || size == 0
                ? number(seconds) + " s"
                : size >= 1e-3 ? number(seconds * 1e3) + " ms" : number(seconds * 1e6) + " µs";
    }

    /** A time that may be long, in the largest unit of which it has at least two. */
    public static String duration(double seconds) {
        if (seconds >= 2 * 86_400) {
            return number(seconds / 86_400) + " days";
        }
        if (seconds >= 2 * 3600) {
            return number(seconds / 3600) + " hours";
        }
        return seconds >= 2 * 60 ? number(seconds / 60) + " minutes" : seconds(seconds);
    }

    /** A word as it has to be typed in a shell. */
    public static String shellWord(String word) {
        return word.matches("(?:[\\w/.,:@%+=-]++|\\{})++") ? word : "'" + word.replace("'", "'\\''") + "'";
    }

    public static String percent(double percent) {
        return String.format(Locale.ROOT, "%.1f %%", percent);
    }
}
