package io.balefs.cli.common;

import io.balefs.util.Quantities;
import java.time.Duration;
import java.util.List;
import java.util.function.Function;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** The picocli converters for the values of options. {@link Quantities} does the reading. */
public final class OptionValues {
    private OptionValues() {}

    /** Runs a parser, and turns its complaint into the exception whose message picocli shows unchanged. */
    public static <T> T parse(String text, Function<String, T> parser) {
        try {
            return parser.apply(text);
        } catch (IllegalArgumentException e) {
            throw new TypeConversionException(e.getMessage());
        }
    }

    public static <T extends Enum<T>> T choice(String text, List<T> choices) {
        return parse(text, typed -> Quantities.choice(typed, choices));
    }

    public static final class Size implements ITypeConverter<Long> {
        @Override
        public Long convert(String text) {
            return parse(text, Quantities::bytes);
        }
    }

    public static final class Time implements ITypeConverter<Duration> {
        @Override
        public Duration convert(String text) {
            return parse(text, Quantities::duration);
        }
    }

    /** A number of 0 or more. */
    public static final class Rate implements ITypeConverter<Double> {
        @Override
        public Double convert(String text) {
            return parse(text, Quantities::rate);
        }
    }

    /** A duration above 0. */
    public static final class PositiveDuration implements ITypeConverter<Duration> {
        @Override
        public Duration convert(String text) {
            Duration span = parse(text, Quantities::duration);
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

    /** The number of a model's parameters, where the suffix B means a billion. */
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

    /** A number of threads or repeats. */
    public static final class SmallCount implements ITypeConverter<Integer> {
        @Override
        public Integer convert(String text) {
            return parse(text, typed -> Quantities.wholeNumber(typed, 1, 256));
        }
    }

    public static final class Count implements ITypeConverter<Integer> {
        @Override
        public Integer convert(String text) {
            return parse(text, typed -> Quantities.wholeNumber(typed, 1, 5_000_000));
        }
    }

    private static double positive(String text, String digits, double unit, double max, String expected) {
        return parse(text, typed -> Quantities.positive(typed, digits, unit, max, expected));
    }
}
