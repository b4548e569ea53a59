package io.balefs.cli.common;

import java.math.BigDecimal;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads the values of options. */
public final class OptionValues {
    private static final Pattern QUANTITY =
            Pattern.compile("\\s*(\\d{1,20}(?:\\.\\d{0,20})?|\\.\\d{1,20})\\s*([a-zA-Z]*)\\s*");
    private static final Pattern SIZE_UNIT = Pattern.compile("(?:([kmgtp])(i?))?(b?)");
    private static final long MAX_BYTES = 1L << 60;
    private static final long MAX_NANOS = Duration.ofDays(3650).toNanos();
    private static final Map<String, Duration> TIME_UNITS = Map.of(
            "", Duration.ofSeconds(1),
            "ms", Duration.ofMillis(1),
            "s", Duration.ofSeconds(1),
            "m", Duration.ofMinutes(1),
            "min", Duration.ofMinutes(1),
            "h", Duration.ofHours(1),
            "d", Duration.ofDays(1));

    private OptionValues() {}

    /** 500M, 2GiB and 1.5T are binary; 200KB and 1.5 TB are decimal. */
    public static final class Size implements ITypeConverter<Long> {
        @Override
        public Long convert(String text) {
            Matcher quantity = QUANTITY.matcher(text);
            Matcher unit =
                    SIZE_UNIT.matcher(quantity.matches() ? quantity.group(2).toLowerCase(Locale.ROOT) : "?");
            if (!unit.matches()) {
                throw new TypeConversionException("'" + text + "' is not a size such as 500M, 2GiB or 1.5TB");
            }
            int power = unit.group(1) == null ? 0 : "kmgtp".indexOf(unit.group(1)) + 1;
            boolean decimal = "".equals(unit.group(2)) && !unit.group(3).isEmpty();
            return scaled(quantity, BigDecimal.valueOf(decimal ? 1000 : 1024).pow(power), MAX_BYTES, "1024P");
        }
    }

    public static final class Time implements ITypeConverter<Duration> {
        @Override
        public Duration convert(String text) {
            Matcher quantity = QUANTITY.matcher(text);
            Duration unit =
                    quantity.matches() ? TIME_UNITS.get(quantity.group(2).toLowerCase(Locale.ROOT)) : null;
            if (unit == null) {
                throw new TypeConversionException("'" + text + "' is not a duration such as 500ms, 60s or 2h");
            }
            return Duration.ofNanos(scaled(quantity, BigDecimal.valueOf(unit.toNanos()), MAX_NANOS, "3650d"));
        }
    }

    /** A number of events a second. */
    public static final class Rate implements ITypeConverter<Double> {
        @Override
        public Double convert(String text) {
            Matcher quantity = QUANTITY.matcher(text);
            if (!quantity.matches() || !quantity.group(2).isEmpty()) {
                throw new TypeConversionException("'" + text + "' is not a number of 0 or more");
            }
            return inRange(text, Double.parseDouble(quantity.group(1)));
        }
    }

    /** A duration above 0. */
    public static final class Span implements ITypeConverter<Duration> {
        @Override
        public Duration convert(String text) {
            Duration span = new Time().convert(text);
            if (span.isZero()) {
                throw new TypeConversionException("'" + text + "' is not longer than 0");
            }
            return span;
        }
    }

    public static final class Positive implements ITypeConverter<Double> {
        @Override
        public Double convert(String text) {
            return positive(text, text, 1, Double.POSITIVE_INFINITY, "a number above 0");
        }
    }

    public static final class Percent implements ITypeConverter<Double> {
        @Override
        public Double convert(String text) {
            return positive(text, text.replaceFirst(" ?%$", ""), 1, 100, "a percentage above 0 and up to 100");
        }
    }

    /** A model's size: B is a billion. */
    public static final class Parameters implements ITypeConverter<Double> {
        @Override
        public Double convert(String text) {
            int power = text.isEmpty() ? 0 : "KMBT".indexOf(Character.toUpperCase(text.charAt(text.length() - 1))) + 1;
            return positive(
                    text,
                    text.substring(0, text.length() - Math.min(1, power)),
                    Math.pow(1000, power),
                    Double.POSITIVE_INFINITY,
                    "a parameter count such as 70B, 350M or 70e9");
        }
    }

    /** Without a host, only this machine can connect. */
    public static final class Address implements ITypeConverter<InetSocketAddress> {
        @Override
        public InetSocketAddress convert(String text) {
            int colon = text.lastIndexOf(':');
            if (!text.substring(colon + 1).matches("\\d+")) {
                throw new TypeConversionException("'" + text + "' is not an address such as localhost:9464");
            }
            return InetSocketAddress.createUnresolved(
                    colon > 0 ? text.substring(0, colon) : "localhost", whole(text.substring(colon + 1), 1, 65_535));
        }
    }

    /** A number of requests at a time. */
    public static final class Concurrency implements ITypeConverter<Integer> {
        @Override
        public Integer convert(String text) {
            return whole(text, 0, 256);
        }
    }

    /** A number of threads or repeats. */
    public static final class Few implements ITypeConverter<Integer> {
        @Override
        public Integer convert(String text) {
            return whole(text, 1, 256);
        }
    }

    public static final class Count implements ITypeConverter<Integer> {
        @Override
        public Integer convert(String text) {
            return whole(text, 1, 5_000_000);
        }
    }

    private static int whole(String text, int least, int most) {
        if (!text.matches("\\d{1,9}") || Integer.parseInt(text) < least || Integer.parseInt(text) > most) {
            throw new TypeConversionException("'" + text + "' is not a whole number from " + least + " to " + most);
        }
        return Integer.parseInt(text);
    }

    private static double positive(String text, String digits, double unit, double most, String expected) {
        double value = digits.strip().matches("(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?")
                ? Double.parseDouble(digits) * unit
                : 0;
        if (value <= 0 || value > most) {
            throw new TypeConversionException("'" + text + "' is not " + expected);
        }
        return inRange(text, value);
    }

    /** Keeps a number that is not 0 within a range in which its products and quotients stay finite. */
    private static double inRange(String text, double value) {
        if (value != 0 && (value < 1e-9 || value > 1e18)) {
            throw new TypeConversionException("'" + text + "' is outside the range from 1e-9 to 1e18");
        }
        return value;
    }

    public static <T extends Enum<T>> T choice(String text, List<T> choices) {
        for (T choice : choices) {
            if (nameOf(choice).equalsIgnoreCase(text)) {
                return choice;
            }
        }
        throw new TypeConversionException("'" + text + "' is not one of "
                + String.join(", ", choices.stream().map(OptionValues::nameOf).toList()));
    }

    /** A constant as users type it. */
    public static String nameOf(Enum<?> choice) {
        return choice.name().toLowerCase(Locale.ROOT).replace('_', '-');
    }

    private static long scaled(Matcher quantity, BigDecimal unit, long most, String mostText) {
        BigDecimal value = new BigDecimal(quantity.group(1)).multiply(unit);
        if (value.compareTo(BigDecimal.valueOf(most)) > 0) {
            throw new TypeConversionException("'" + quantity.group() + "' is more than the limit of " + mostText);
        }
        return value.longValue();
    }
}
