package io.balefs.util;

import java.math.BigDecimal;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Reads sizes, durations, numbers and choices as users type them. Each method throws IllegalArgumentException for a text
 * that it cannot read, with a message that says what was expected.
 */
public final class Quantities {
    private static final Pattern QUANTITY =
            Pattern.compile("\\s*(\\d{1,20}(?:\\.\\d{0,20})?|\\.\\d{1,20})\\s*([a-zA-Z]*)\\s*");
    private static final Pattern SIZE_UNIT = Pattern.compile("(?:([kmgtp])(i?))?(b?)");
    private static final long MAX_BYTES = 1L << 60;
    private static final long MIN_BYTES_PER_SECOND = 1_000_000;
    private static final long MAX_NANOS = Duration.ofDays(3650).toNanos();
    private static final Map<String, Duration> TIME_UNITS = Map.of(
            "", Duration.ofSeconds(1),
            "ms", Duration.ofMillis(1),
            "s", Duration.ofSeconds(1),
            "m", Duration.ofMinutes(1),
            "min", Duration.ofMinutes(1),
            "h", Duration.ofHours(1),
            "d", Duration.ofDays(1));

    private Quantities() {}

    /** 500M, 2GiB and 1.5T are binary; 200KB and 1.5 TB are decimal. */
    public static long bytes(String text) {
        Matcher quantity = QUANTITY.matcher(text);
        Matcher unit = SIZE_UNIT.matcher(quantity.matches() ? quantity.group(2).toLowerCase(Locale.ROOT) : "?");
        if (!unit.matches()) {
            throw expected(text, "a size such as 500M, 2GiB or 1.5TB");
        }
        int power = unit.group(1) == null ? 0 : "kmgtp".indexOf(unit.group(1)) + 1;
        boolean decimal = "".equals(unit.group(2)) && !unit.group(3).isEmpty();
        return scaled(quantity, BigDecimal.valueOf(decimal ? 1000 : 1024).pow(power), MAX_BYTES, "1024P");
    }

    /** A size as in {@link #bytes}, which may be followed by "/s". */
    public static long bytesPerSecond(String text) {
        String size = text.strip().replaceFirst("(?i)\\s*/s$", "");
        Matcher quantity = QUANTITY.matcher(size);
        // "Gb" is bits to one reader and bytes to another, who would differ by a factor of eight.
        boolean valid = quantity.matches()
                && !quantity.group(2).matches("[KMGTP]i?b")
                && SIZE_UNIT.matcher(quantity.group(2).toLowerCase(Locale.ROOT)).matches();
        if (!valid || bytes(size) < MIN_BYTES_PER_SECOND) {
            throw expected(text, "a rate in bytes of 1MB a second or more, such as 200M or 1.5GB/s");
        }
        return bytes(size);
    }

    /** An IP address, a host's name or the name of a network interface, without a port. */
    public static String hostOrInterface(String text) {
        if (!text.matches("[\\w.-]+|[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*|[a-zA-Z][\\w.-]*:\\d{1,2}")) {
            throw expected(text, "an address or an interface, without a port, such as 10.1.0.7 or ib0");
        }
        return text;
    }

    /** A number without a unit is in seconds. */
    public static Duration duration(String text) {
        Matcher quantity = QUANTITY.matcher(text);
        Duration unit = quantity.matches() ? TIME_UNITS.get(quantity.group(2).toLowerCase(Locale.ROOT)) : null;
        if (unit == null) {
            throw expected(text, "a duration such as 500ms, 60s or 2h");
        }
        return Duration.ofNanos(scaled(quantity, BigDecimal.valueOf(unit.toNanos()), MAX_NANOS, "3650d"));
    }

    /** A number of events a second, which may be 0. */
    public static double rate(String text) {
        Matcher quantity = QUANTITY.matcher(text);
        if (!quantity.matches() || !quantity.group(2).isEmpty()) {
            throw expected(text, "a number of 0 or more");
        }
        return inRange(text, Double.parseDouble(quantity.group(1)));
    }

    /** HOST:PORT. Without a host, only this machine can connect. */
    public static InetSocketAddress address(String text) {
        int colon = text.lastIndexOf(':');
        if (!text.substring(colon + 1).matches("\\d+")) {
            throw expected(text, "an address such as localhost:9464");
        }
        return InetSocketAddress.createUnresolved(
                colon > 0 ? text.substring(0, colon) : "localhost", wholeNumber(text.substring(colon + 1), 1, 65_535));
    }

    public static int wholeNumber(String text, int min, int max) {
        if (!text.matches("\\d{1,9}") || Integer.parseInt(text) < min || Integer.parseInt(text) > max) {
            throw expected(text, "a whole number from " + min + " to " + max);
        }
        return Integer.parseInt(text);
    }

    /**
     * The number in {@code digits}, times {@code unit}, which must be above 0 and at most {@code max}.
     *
     * @param text what the user typed, for the error message
     * @param expected what to call a valid value in the error message
     */
    public static double positive(String text, String digits, double unit, double max, String expected) {
        double value = digits.strip().matches("(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?")
                ? Double.parseDouble(digits) * unit
                : 0;
        if (value <= 0 || value > max) {
            throw expected(text, expected);
        }
        return inRange(text, value);
    }

    public static <T extends Enum<T>> T choice(String text, List<T> choices) {
        for (T choice : choices) {
            if (nameOf(choice).equalsIgnoreCase(text)) {
                return choice;
            }
        }
        throw expected(
                text,
                "one of "
                        + String.join(
                                ", ", choices.stream().map(Quantities::nameOf).toList()));
    }

    /** An enum's constant as users type it. */
    public static String nameOf(Enum<?> choice) {
        return choice.name().toLowerCase(Locale.ROOT).replace('_', '-');
    }

    /** Keeps a number that is not 0 within a range in which its products and quotients stay finite. */
    private static double inRange(String text, double value) {
        if (value != 0 && (value < 1e-9 || value > 1e18)) {
            throw new IllegalArgumentException("'" + text + "' is outside the range from 1e-9 to 1e18");
        }
        return value;
    }

    private static long scaled(Matcher quantity, BigDecimal unit, long max, String maxText) {
        BigDecimal value = new BigDecimal(quantity.group(1)).multiply(unit);
        if (value.compareTo(BigDecimal.valueOf(max)) > 0) {
            throw new IllegalArgumentException("'" + quantity.group() + "' is more than the limit of " + maxText);
        }
        return value.longValue();
    }

    private static IllegalArgumentException expected(String text, String expected) {
        return new IllegalArgumentException("'" + text + "' is not " + expected);
    }
}
