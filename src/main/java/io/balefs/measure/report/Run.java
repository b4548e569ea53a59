package io.balefs.measure.report;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.BooleanNode;
import com.fasterxml.jackson.databind.node.IntNode;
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
 * A finished report, as it is printed, saved and drawn. docs/formats.md describes its JSON.
 *
 * @param kind the command that made the report, such as "bench train"
 * @param method the revision of the way of measuring; see {@link MethodChanges}
 * @param failed whether a command that was measured failed, or an input was left out
 * @param verdict the conclusions as sentences, the main one first
 * @param findings the conclusions for programs to read; in the JSON these are top-level keys
 * @param subject what was measured, such as paths and commands
 * @param settings the options that have to be equal for two reports to be comparable
 * @param headline the metric that is charted, and by which two reports are compared
 */
public record Run(
        int schema,
        String kind,
        int method,
        boolean simulated,
        boolean failed,
        Summary summary,
        List<String> verdict,
        Map<String, Object> findings,
        List<String> notes,
        Map<String, String> subject,
        Map<String, String> settings,
        Environment environment,
        Metric headline,
        List<ReportRow> cases,
        Illustrations illustrations) {
    private static final int MAX_BYTES = 64 << 20;

    public ObjectNode toJson() {
        ObjectNode json = Json.MAPPER.valueToTree(this);
        json.remove("illustrations");
        return json.setAll((ObjectNode) json.remove("findings"));
    }

    /** Reads a saved report. Its findings and illustrations are left empty. */
    public static Run read(String path) throws IOException {
        try {
            JsonNode json = Json.MAPPER.readTree(LineReader.read(path, MAX_BYTES));
            if (json.path("schema").asInt() > Json.SCHEMA) {
                throw new UserError(path + " was saved by a newer balefs; upgrade to read it");
            }
            if (!json.has("cases")) {
                throw new UserError(path + " is not the saved result of a benchmark");
            }
            ObjectNode object = (ObjectNode) json;
            object.putObject("findings");
            object.set("illustrations", Json.MAPPER.valueToTree(Illustrations.NONE));
            object.putIfAbsent("failed", BooleanNode.FALSE);
            object.putIfAbsent("summary", Json.MAPPER.valueToTree(Summary.NONE));
            object.putIfAbsent("method", IntNode.valueOf(MethodChanges.FIRST));
            return Json.MAPPER
                    .readerFor(Run.class)
                    .with(DeserializationFeature.FAIL_ON_MISSING_CREATOR_PROPERTIES)
                    .readValue(json);
        } catch (JsonProcessingException e) {
            throw new UserError(path + " is not the saved JSON of a benchmark: "
                    + e.getOriginalMessage().lines().findFirst().orElse(""));
        }
    }

    /**
     * The metrics that any case has. Utilization can mislead by itself, so samples/s and data wait always accompany it,
     * even if they are unknown. An A/B report, which counts jobs, is the exception.
     */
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
