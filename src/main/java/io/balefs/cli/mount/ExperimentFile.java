package io.balefs.cli.mount;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.balefs.cli.common.OptionFile;
import io.balefs.measure.experiment.Experiment;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.LocalPaths;
import io.balefs.util.HumanFormat;
import io.balefs.util.Json;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.DoubleSummaryStatistics;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import picocli.CommandLine;
import picocli.CommandLine.ParameterException;

/** Reads an experiment's TOML. docs/rollouts.md describes it. */
public final class ExperimentFile {
    private static final List<String> RESULTS = List.of("results", "results_dir", "results_directory");
    private static final List<String> KEYS = Stream.concat(
                    Stream.of("name", "workload", "assign_by", "arms", "arm"), RESULTS.stream())
            .toList();
    private static final List<String> ARM_KEYS = List.of("name", "share", "raw", "options");
    private static final Pattern SHARE = Pattern.compile("\\s*(\\d{1,3}(?:[.,]\\d{1,9})?|\\.\\d{1,9})\\s*(%?)\\s*");

    private final String path;

    private ExperimentFile(String path) {
        this.path = path;
    }

    /** Every arm is checked, so that all jobs meet a mistake and not just that arm's. */
    public static Experiment read(String path, Consumer<String> warnings) throws IOException {
        return new ExperimentFile(path).read(OptionFile.read(path), warnings);
    }

    private Experiment read(ObjectNode file, Consumer<String> warnings) throws IOException {
        ObjectNode table = Json.MAPPER.createObjectNode();
        for (Map.Entry<String, JsonNode> entry : file.properties()) {
            String key = entry.getKey().replace('-', '_');
            if (!KEYS.contains(key)) {
                throw problem(
                        "unknown key '" + entry.getKey() + "'. Did you mean '" + OptionFile.nearest(key, KEYS) + "'?");
            }
            table.set(RESULTS.contains(key) ? "results" : key.equals("arm") ? "arms" : key, entry.getValue());
        }
        String results = text(table, "results", "");
        String unit = text(table, "assign_by", "job");
        if (results.isEmpty() || !List.of("job", "host").contains(unit)) {
            throw problem(
                    results.isEmpty()
                            ? "it names no results directory; add results = \"DIR\" above the arms"
                            : "assign_by must be \"job\" or \"host\"");
        }
        Map<String, JsonNode> arms = arms(table.path("arms"));
        List<String> raws = arms.keySet().stream()
                .filter(name -> name.equals("raw")
                        || requireNonNull(arms.get(name)).path("raw").asBoolean())
                .toList();
        if (raws.size() > 1 || raws.size() == arms.size()) {
            throw problem(
                    raws.size() > 1
                            ? "only one arm can be raw"
                            : "it has no arm that mounts; add one such as [arms.cached] with share = \"10%\"");
        }
        Map<String, Double> shares = shares(arms, raws, warnings);
        List<Experiment.Arm> treatments = new ArrayList<>();
        for (Map.Entry<String, JsonNode> arm : arms.entrySet()) {
            ObjectNode options = options(arm.getKey(), arm.getValue());
            if (!raws.contains(arm.getKey())) {
                MountFlags.inTable(path + ", arm " + arm.getKey(), options, ARM_KEYS, option -> false);
                treatments.add(new Experiment.Arm(arm.getKey(), requireNonNull(shares.get(arm.getKey())), options));
            } else if (!options.isEmpty()) {
                throw problem("the raw arm has no mount, so it takes no '"
                        + options.fieldNames().next() + "'");
            }
        }
        String directory = results.startsWith("/")
                ? results
                : LocalPaths.join(LocalPaths.parent(LocalPaths.resolve(path)), results);
        String workload = text(table, "workload", "");
        return new Experiment(
                text(table, "name", ""),
                directory,
                workload.isEmpty() ? null : workload,
                unit.equals("host"),
                raws.isEmpty() ? "raw" : raws.get(0),
                treatments);
    }

    /** Either [arms.NAME], or [[arms]] with a name in each. */
    private Map<String, JsonNode> arms(JsonNode listed) throws UserError {
        Map<String, JsonNode> arms = new LinkedHashMap<>();
        listed.properties().forEach(arm -> arms.put(arm.getKey(), arm.getValue()));
        for (JsonNode arm : listed.isArray() ? listed : List.<JsonNode>of()) {
            if (!arm.path("name").isTextual() || arms.put(arm.get("name").asText(), arm) != null) {
                throw problem("each of [[arms]] needs a name of its own");
            }
        }
        if (!arms.values().stream().allMatch(JsonNode::isObject)) {
            throw problem("each arm must be a table, such as [arms.cached]");
        }
        return arms;
    }

    /** An arm's own keys, with those of its table of options or its list of flags. */
    private ObjectNode options(String name, JsonNode arm) throws UserError {
        ObjectNode options = ((ObjectNode) arm.deepCopy()).remove(ARM_KEYS);
        JsonNode more = arm.path("options");
        if (more instanceof ObjectNode table) {
            return options.setAll(table);
        }
        List<String> words = more.isArray()
                ? more.valueStream().map(JsonNode::asText).toList()
                : ByteStrings.split(more.asText(), ' ');
        try {
            for (CommandLine.Model.OptionSpec option : new CommandLine(MountFlags.create())
                    .setExpandAtFiles(false)
                    .parseArgs(words.toArray(String[]::new))
                    .matchedOptions()) {
                ArrayNode values = options.putArray(option.longestName().substring(2));
                option.originalStringValues().forEach(values::add);
            }
        } catch (ParameterException e) {
            throw problem("arm " + name + ": " + e.getMessage());
        }
        return options;
    }

    /** As parts of 1. Bare numbers are percentages, unless none is above 1 and they are written or add up as fractions. */
    private Map<String, Double> shares(Map<String, JsonNode> arms, List<String> raws, Consumer<String> warnings)
            throws UserError {
        Map<String, Double> numbers = new HashMap<>();
        Set<String> percentages = new HashSet<>();
        boolean anyFraction = false;
        for (Map.Entry<String, JsonNode> arm : arms.entrySet()) {
            JsonNode share = arm.getValue().path("share");
            Matcher parts =
                    SHARE.matcher(share.isNumber() ? share.decimalValue().toPlainString() : share.asText());
            if (parts.matches()) {
                numbers.put(arm.getKey(), Double.valueOf(parts.group(1).replace(',', '.')));
                anyFraction |= share.isFloatingPointNumber() || !parts.group(1).matches("\\d+");
                if (!parts.group(2).isEmpty()) {
                    percentages.add(arm.getKey());
                }
            } else if (!share.isMissingNode() || !raws.contains(arm.getKey())) {
                throw problem("arm " + arm.getKey() + " needs a share such as \"10%\"");
            }
        }
        DoubleSummaryStatistics bare = numbers.entrySet().stream()
                .filter(share -> !percentages.contains(share.getKey()))
                .mapToDouble(Map.Entry::getValue)
                .summaryStatistics();
        boolean fractions = bare.getMax() <= 1 && (anyFraction || (bare.getCount() > 1 && bare.getSum() == 1));
        numbers.replaceAll((name, number) -> fractions && !percentages.contains(name) ? number : number / 100);
        double all = numbers.values().stream().mapToDouble(Double::doubleValue).sum();
        Double raw = raws.isEmpty() ? null : numbers.remove(raws.get(0));
        double treated = all - (raw == null ? 0 : raw);
        if (treated > 1 + 1e-9) {
            throw problem("the shares of the arms that mount add up to " + HumanFormat.percent(100 * treated));
        }
        if (raw != null && treated > 0 && Math.abs(all - 1) > 1e-6) {
            warnings.accept(path + ": the shares add up to " + HumanFormat.percent(100 * all)
                    + "; the raw arm gets what the others leave, " + HumanFormat.percent(100 - 100 * treated));
        }
        return numbers;
    }

    private String text(JsonNode table, String key, String otherwise) throws UserError {
        if (table.has(key) && !table.get(key).isTextual()) {
            throw problem(key + " must be text in quotes");
        }
        return table.path(key).asText(otherwise);
    }

    private UserError problem(String what) {
        return new UserError(path + ": " + what);
    }
}
