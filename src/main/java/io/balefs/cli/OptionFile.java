package io.balefs.cli;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.dataformat.toml.TomlMapper;
import io.balefs.control.Json;
import io.balefs.sys.Failure;
import io.balefs.sys.SavedText;
import java.io.IOException;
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

/** Options from TOML. A key is a flag without its dashes, and has a flag's values; a flag that repeats takes a list. */
final class OptionFile {
    private static final int MOST_BYTES = 1 << 20;

    private OptionFile() {}

    static ObjectNode read(String path) throws IOException {
        return parse(path, SavedText.read(path, MOST_BYTES));
    }

    static ObjectNode parse(String name, String toml) throws Failure {
        try {
            return new TomlMapper().readTree(toml) instanceof ObjectNode table ? table : Json.MAPPER.createObjectNode();
        } catch (JsonProcessingException e) {
            throw new Failure(name + " is not valid TOML"
                    + (e.getLocation() == null
                            ? ""
                            : " at line " + e.getLocation().getLineNr()) + ": " + e.getOriginalMessage()
                    + ". A line should read like ttl = \"60s\", with plain spaces and straight quotes.");
        }
    }

    /** Sets the options of an annotated object from a table, except those that the command line has given. The other keys are the caller's. */
    static void apply(String name, JsonNode table, Object options, List<String> otherKeys, Predicate<String> given)
            throws Failure {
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
                throw new Failure(name + ": unknown key '" + entry.getKey() + "'. Did you mean '"
                        + nearest(
                                key,
                                Stream.concat(known.stream(), otherKeys.stream())
                                        .toList()) + "'?");
            }
            for (JsonNode value : entry.getValue().isArray() ? entry.getValue() : List.of(entry.getValue())) {
                if (!value.isValueNode()) {
                    throw new Failure(name + ": " + entry.getKey() + " takes a value, not a table");
                }
                if (!given.test("--" + key)) {
                    arguments.add("--" + key + "="
                            + (value.isNumber() ? value.decimalValue().toPlainString() : value.asText()));
                }
            }
        }
        try {
            line.parseArgs(arguments.toArray(String[]::new));
        } catch (ParameterException e) {
            throw new Failure(name + ": " + String.valueOf(e.getMessage()).replace("option '--", "key '"));
        }
    }

    static String nearest(String typed, List<String> known) {
        return Collections.min(
                known,
                Comparator.comparingInt(
                        word -> LevenshteinDistance.getDefaultInstance().apply(typed.toLowerCase(Locale.ROOT), word)));
    }
}
