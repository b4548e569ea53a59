package io.balefs.measure.report;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * A result, as it is printed, saved and drawn. docs/formats.md describes its JSON.
 *
 * @param verdict sentences, the main one first
 * @param findings what the verdict says, for programs; in JSON these are top-level keys
 * @param settings what has to be equal for two runs to be compared
 * @param subject what was measured, such as paths and commands
 */
public record Run(
        int schema,
        String kind,
        boolean simulated,
        List<String> verdict,
        Map<String, Object> findings,
        List<String> notes,
        Map<String, String> subject,
        Map<String, String> settings,
        Environment environment,
        Metric headline,
        List<ReportRow> cases) {
    private static final int MAX_BYTES = 64 << 20;

    public ObjectNode toJson() {
        ObjectNode json = Json.MAPPER.valueToTree(this);
        return json.setAll((ObjectNode) json.remove("findings"));
    }

    /** Reads a saved result, without its findings. */
    public static Run read(String path) throws IOException {
        try {
            JsonNode json = Json.MAPPER.readTree(LineReader.read(path, MAX_BYTES));
            if (json.path("schema").asInt() > Json.SCHEMA) {
                throw new UserError(path + " was saved by a newer balefs; upgrade to read it");
            }
            if (!json.has("cases")) {
                throw new UserError(path + " is not the saved result of a benchmark");
            }
            ((ObjectNode) json).putObject("findings");
            return Json.MAPPER
                    .readerFor(Run.class)
                    .with(DeserializationFeature.FAIL_ON_MISSING_CREATOR_PROPERTIES)
                    .readValue(json);
        } catch (JsonProcessingException e) {
            throw new UserError(path + " is not the saved JSON of a benchmark: "
                    + e.getOriginalMessage().lines().findFirst().orElse(""));
        }
    }

    /** The figures that any case has. Beside a trial's utilization always stand samples/s and data wait, known or not. */
    List<Metric> columns() {
        Set<Metric> all = EnumSet.noneOf(Metric.class);
        cases.forEach(row -> all.addAll(row.figures().keySet()));
        if (all.contains(Metric.UTILIZATION_PERCENT) && !all.contains(Metric.JOBS)) {
            all.addAll(List.of(Metric.SAMPLES_PER_SECOND, Metric.DATA_WAIT_PERCENT));
        }
        return List.copyOf(all);
    }

    String title() {
        return "balefs " + kind + (simulated ? " (simulated)" : "");
    }
}
