package io.balefs.measure.diagnose;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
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
import java.util.Optional;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Gathers what is known of each run, by its label. */
public final class Observations {
    private static final Pattern TRACE_NAME = Pattern.compile(".*\\.json(\\.gz)?");
    private static final int MAX_RESULT_BYTES = 64 << 20;

    private final RunBuilder report;
    private final Map<RunLabel, Run> runs = new LinkedHashMap<>();
    private final List<RunAnalysis> saved = new ArrayList<>();

    /** One run's records. */
    static final class Run {
        final Map<Integer, StepBreakdown> traced = new TreeMap<>();
        final Map<Integer, StepBreakdown> timed = new TreeMap<>();

        @Nullable
        JobObservation watched;

        boolean firstEpoch;
        int worldSize;

        /** The record with more ranks, completed by the other. */
        List<StepBreakdown> ranks() {
            Map<Integer, StepBreakdown> main = timed.size() > traced.size() ? timed : traced;
            Map<Integer, StepBreakdown> other = timed.size() > traced.size() ? traced : timed;
            Map<Phase, Double> mean = StepBreakdown.meanPercent(List.copyOf(other.values()));
            return main.values().stream()
                    .map(breakdown -> breakdown.completedBy(Optional.ofNullable(other.get(breakdown.rank()))
                            .map(StepBreakdown::percent)
                            .orElse(mean)))
                    .toList();
        }
    }

    public Observations(RunBuilder report) {
        this.report = report;
    }

    /** A directory stands for the traces in it. */
    public void addTrace(RunLabel label, String path) throws IOException {
        List<String> files = List.of(path);
        try (Fd directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            files = directory.names().stream()
                    .map(Name::toString)
                    .filter(TRACE_NAME.asMatchPredicate())
                    .sorted()
                    .map(name -> LocalPaths.join(path, name))
                    .toList();
        } catch (ErrnoException e) {
            // Reading it says what is wrong, if anything is.
        }
        if (files.isEmpty()) {
            throw new UserError(path + " holds no .json or .json.gz file");
        }
        for (String file : files) {
            TraceReader.Trace trace = TraceReader.read(file, report::note);
            Run run = run(label);
            run.worldSize = Math.max(run.worldSize, trace.worldSize());
            put(run.traced, trace.breakdown(), file);
        }
    }

    public void addSteps(RunLabel label, String path) throws IOException {
        for (StepTimers.TimedRun found : StepTimers.read(path, report::note)) {
            Run run = run(label.with(found.label()));
            run.firstEpoch |= found.firstEpoch();
            for (StepBreakdown breakdown : found.ranks()) {
                put(run.timed, breakdown, path);
            }
        }
    }

    /** Records that name no rank are numbered as they come. */
    private static void put(Map<Integer, StepBreakdown> ranks, StepBreakdown breakdown, String path) throws UserError {
        int rank = breakdown.rank() >= 0
                ? breakdown.rank()
                : IntStream.iterate(0, next -> next + 1)
                        .filter(next -> !ranks.containsKey(next))
                        .findFirst()
                        .orElseThrow();
        if (ranks.putIfAbsent(rank, breakdown.withRank(rank)) != null) {
            throw new UserError(path + " is a second record of rank " + rank
                    + ". Give one for each rank, or label the runs, as in cold=FILE warm=FILE.");
        }
    }

    void add(RunLabel label, JobObservation watched) {
        run(label).watched = watched;
    }

    /** Takes the runs of an earlier diagnosis. The label adds to theirs. */
    public void addSaved(RunLabel label, String path) throws IOException {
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

    private Run run(RunLabel label) {
        return runs.computeIfAbsent(label, key -> new Run());
    }

    /** Writes the diagnosis into the draft, and returns its headline. */
    public Metric conclude() {
        List<RunAnalysis> analyses = new ArrayList<>(saved);
        runs.forEach((label, run) -> analyses.add(new RunClassifier(label, run).classify()));
        return new Diagnosis(analyses, report).write();
    }
}
