package io.balefs.measure.diagnose;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** Collects the inputs of a diagnosis, and groups them into runs by their labels. One thread uses an instance. */
final class Observations {
    private static final Pattern TRACE_NAME = Pattern.compile(".*\\.json(\\.gz)?");
    private static final int MAX_RESULT_BYTES = 64 << 20;

    private final RunBuilder report;
    private final Map<RunLabel, ObservedRun> runs = new LinkedHashMap<>();
    private final List<RunAnalysis> saved = new ArrayList<>();

    Observations(RunBuilder report) {
        this.report = report;
    }

    /** Adds one trace, or every .json and .json.gz file of a directory. */
    void addTrace(RunLabel label, String path) throws IOException {
        List<String> files = List.of(path);
        try (Fd directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            files = directory.names().stream()
                    .map(Name::toString)
                    .filter(TRACE_NAME.asMatchPredicate())
                    .sorted()
                    .map(name -> LocalPaths.join(path, name))
                    .toList();
        } catch (ErrnoException e) {
            // The path is no directory that can be listed. If it is no readable file either, TraceReader says why.
        }
        if (files.isEmpty()) {
            throw new UserError(path + " holds no .json or .json.gz file");
        }
        for (String file : files) {
            TraceReader.Trace trace = TraceReader.read(file, report::note);
            run(label).addTrace(trace, file);
        }
    }

    void addSteps(RunLabel label, String path) throws IOException {
        for (StepTimers.TimedRun found : StepTimers.read(path, report::note)) {
            run(label.with(found.label())).addTimers(found, path);
        }
    }

    void addWatched(RunLabel label, WatchedJob watched) {
        run(label).addWatched(watched);
    }

    /** Adds the runs of a saved diagnosis. Conditions that {@code label} states override the saved ones. */
    void addSaved(RunLabel label, String path) throws IOException {
        try {
            JsonNode result = Json.MAPPER.readTree(LineReader.read(path, MAX_RESULT_BYTES));
            if (result.path("schema").asInt() > Json.SCHEMA) {
                throw new UserError(path + " was saved by a newer balefs; upgrade to read it");
            }
            if (!result.path("kind").asText().equals("diagnose")
                    || result.path("runs").isEmpty()) {
                throw new UserError(path + " is not the saved result of balefs diagnose");
            }
            for (JsonNode run : result.get("runs")) {
                // This is the only key that a run may lack.
                if (run instanceof ObjectNode keys && !keys.has("device_events")) {
                    keys.putNull("device_events");
                }
                saved.add(Json.MAPPER
                        .readerFor(RunAnalysis.class)
                        .with(DeserializationFeature.FAIL_ON_MISSING_CREATOR_PROPERTIES)
                        .<RunAnalysis>readValue(run)
                        .withLabel(label));
            }
            if (result.path("simulated").asBoolean()) {
                report.simulated("Some of these figures are simulated.");
            }
        } catch (JsonProcessingException e) {
            throw new UserError(path + " is not the saved JSON of balefs diagnose: "
                    + e.getOriginalMessage().lines().findFirst().orElse(""));
        }
    }

    private ObservedRun run(RunLabel label) {
        return runs.computeIfAbsent(label, key -> new ObservedRun());
    }

    /** Writes the diagnosis into the report, and returns the metric that is the report's headline. */
    Metric conclude() {
        List<RunAnalysis> analyses = new ArrayList<>(saved);
        runs.forEach((label, run) -> analyses.add(new RunClassifier(label, run).classify()));
        return new Diagnosis(analyses, report).write();
    }
}
