package io.balefs.cli.common;

import com.fasterxml.jackson.core.JsonLocation;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.exc.StreamConstraintsException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.NumericNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.dataformat.toml.TomlMapper;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.UserError;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.commons.text.similarity.LevenshteinDistance;
import picocli.CommandLine;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParseResult;

/** Options from TOML. A key is a flag without its dashes, and has a flag's values; a flag that repeats takes a list. */
public final class OptionFile {
    private static final int MAX_BYTES = 1 << 20;
    private static final int MAX_DIGITS = 40;

    private OptionFile() {}

    public static ObjectNode read(String path) throws IOException {
        return parse(path, LineReader.read(path, MAX_BYTES));
    }

    /** Every number in the result is finite, and short enough to be written out in digits. */
    public static ObjectNode parse(String name, String toml) throws UserError {
        JsonNode tree;
        try {
            tree = new TomlMapper().readTree(toml);
        } catch (JsonProcessingException e) {
            JsonLocation where = e.getLocation();
            if (where != null
                    && (e.getCause() instanceof NumberFormatException
                            || e.getCause() instanceof StreamConstraintsException)) {
                throw unusableNumber(name, keyBefore(toml, where.getCharOffset()));
            }
            throw new UserError(
                    name + " is not valid TOML" + (where == null ? "" : " at line " + where.getLineNr()) + ": "
                            + e.getOriginalMessage()
                            + ". A line should read like ttl = \"60s\", with plain spaces and straight quotes.");
        }
        checkNumbers(name, "", tree);
        return tree instanceof ObjectNode table ? table : Json.MAPPER.createObjectNode();
    }

    /** The key of the last assignment before an offset. The parser reports a bad number at the token after it. */
    private static String keyBefore(String toml, long offset) {
        return toml.substring(0, (int) Math.max(0, Math.min(toml.length(), offset)))
                .lines()
                .filter(text -> text.contains("=") && !text.strip().startsWith("#"))
                .reduce((earlier, later) -> later)
                .map(text -> text.substring(0, text.indexOf('=')).strip())
                .orElse("");
    }

    /** TOML has inf and nan, and numbers such as 1e999999999 whose digits would not fit in memory. */
    private static void checkNumbers(String name, String key, JsonNode value) throws UserError {
        if (value.isNumber() && !isUsable(value)) {
            throw unusableNumber(name, key);
        }
        for (Map.Entry<String, JsonNode> entry : value.properties()) {
            checkNumbers(name, key.isEmpty() ? entry.getKey() : key + "." + entry.getKey(), entry.getValue());
        }
        for (JsonNode item : value.isArray() ? value : List.<JsonNode>of()) {
            checkNumbers(name, key, item);
        }
    }

    private static boolean isUsable(JsonNode number) {
        if (number instanceof NumericNode numeric && numeric.isNaN()) { // true for the infinities too
            return false;
        }
        BigDecimal value = number.decimalValue();
        return value.scale() <= MAX_DIGITS && (long) value.precision() - value.scale() <= MAX_DIGITS;
    }

    private static UserError unusableNumber(String name, String key) {
        return new UserError(name + ": Invalid value for key '" + key + "': a number must be finite, with at most "
                + MAX_DIGITS + " digits before and after the point");
    }

    /**
     * Parses a table as if its keys were flags.
     *
     * @param options an object with picocli's annotations, whose fields are set, or a {@code CommandSpec}
     * @param otherKeys the keys that the caller reads itself
     * @param given says of a flag whether the command line has it, in which case the table's value is passed over
     */
    public static ParseResult apply(
            String name, JsonNode table, Object options, List<String> otherKeys, Predicate<String> given)
            throws UserError {
        CommandLine line = new CommandLine(options).setExpandAtFiles(false);
        List<String> known = line.getCommandSpec().options().stream()
                .map(option -> option.longestName().substring(2))
                .toList();
        List<String> arguments = new ArrayList<>();
        for (Map.Entry<String, JsonNode> entry : table.properties()) {
            String key = entry.getKey().replace('_', '-');
            if (otherKeys.contains(entry.getKey())) {
                continue;
            }
            if (!known.contains(key)) {
                throw new UserError(name + ": unknown key '" + entry.getKey() + "'. Did you mean '"
                        + nearest(
                                key,
                                Stream.concat(known.stream(), otherKeys.stream())
                                        .toList()) + "'?");
            }
            for (JsonNode value : entry.getValue().isArray() ? entry.getValue() : List.of(entry.getValue())) {
                if (!value.isValueNode()) {
                    throw new UserError(name + ": " + entry.getKey() + " takes a value, not a table");
                }
                if (!given.test("--" + key)) {
                    arguments.add("--" + key + "="
                            + (value.isNumber() ? value.decimalValue().toPlainString() : value.asText()));
                }
            }
        }
        try {
            return line.parseArgs(arguments.toArray(String[]::new));
        } catch (ParameterException e) {
            throw new UserError(name + ": " + String.valueOf(e.getMessage()).replace("option '--", "key '"));
        }
    }

    public static String nearest(String typed, List<String> known) {
        return Collections.min(
                known,
                Comparator.comparingInt(
                        word -> LevenshteinDistance.getDefaultInstance().apply(typed.toLowerCase(Locale.ROOT), word)));
    }
}
