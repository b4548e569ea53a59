package io.balefs.measure.bench;

import io.balefs.util.HumanFormat;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.Locale;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** What one GPU costs for an hour. {@code currency} is a sign such as $, or a code such as EUR. */
public record Price(double amount, String currency) {
    private static final String DEFAULT_CURRENCY = "USD";
    private static final String CURRENCY = "([A-Za-z]{0,2}\\p{Sc}|[A-Za-z]{3})?";
    private static final Pattern TEXT = Pattern.compile(
            CURRENCY + "\\h*(\\d{1,12}(?:\\.\\d*|,\\d{1,2})?|\\.\\d+)\\h*" + CURRENCY + "(?:\\h*/\\h*h(?:r|our)?)?");

    /** Reads a price such as 2.5, $2.50 or "2,50 EUR/h". Throws IllegalArgumentException for any other text. */
    public static Price parse(String text) {
        Matcher price = TEXT.matcher(text.strip());
        if (!price.matches() || (price.group(1) != null && price.group(3) != null)) {
            throw new IllegalArgumentException("'" + text + "' is not a price such as 2.5, 2.5EUR or '$2.50'");
        }
        String currency = Stream.of(price.group(1), price.group(3))
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(DEFAULT_CURRENCY);
        return new Price(Double.parseDouble(price.group(2).replace(',', '.')), currency.toUpperCase(Locale.ROOT));
    }

    /** The price itself, with its cents. */
    String formatAmount() {
        BigDecimal exact = BigDecimal.valueOf(amount).stripTrailingZeros();
        return withCurrency(exact.setScale(exact.scale() > 0 ? Math.max(2, exact.scale()) : 0)
                .toPlainString());
    }

    /** What these GPU hours cost, to three significant digits, since the hours are an estimate. */
    String formatCostOf(double hours) {
        return withCurrency(HumanFormat.number(
                BigDecimal.valueOf(hours * amount).round(new MathContext(3)).doubleValue()));
    }

    private String withCurrency(String number) {
        return currency.matches("[A-Z]+") ? number + " " + currency : currency + number;
    }
}
