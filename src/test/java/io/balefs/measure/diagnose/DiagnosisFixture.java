package io.balefs.measure.diagnose;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.measure.report.Environment;
import io.balefs.measure.report.RunBuilder;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** Runs a diagnosis on files, as the command does. */
final class DiagnosisFixture {
    private final RunBuilder report = new RunBuilder("diagnose");
    private final Observations runs = new Observations(report);

    DiagnosisFixture trace(Path... files) throws IOException {
        for (Path file : files) {
            runs.addTrace(RunLabel.NONE, file.toString());
        }
        return this;
    }

    DiagnosisFixture steps(String label, Path file) throws IOException {
        runs.addSteps(label.isEmpty() ? RunLabel.NONE : RunLabel.parse(label), file.toString());
        return this;
    }

    JsonNode result() {
        return report.finish(runs.conclude(), new Environment("", "", "", "", "", 1, 1, 1, List.of(), ""))
                .toJson();
    }
}
