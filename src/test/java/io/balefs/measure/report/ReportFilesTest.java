package io.balefs.measure.report;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ReportFilesTest {
    @TempDir
    Path scratch;

    private static Run report(double... seconds) {
        RunBuilder report = new RunBuilder("bench load");
        report.verdict.add("Loading <b>is</b> quick.");
        for (double time : seconds) {
            report.repeats("mmap", "cold").add(Trial.of(Map.of(Metric.SECONDS, time)));
        }
        return report.finish(Metric.SECONDS, new Environment("", "", "", "", "", 1, 1, 1, List.of(), ""));
    }

    @Test
    void aSavedReportIsReadBackAndComparedWithALaterOne() throws IOException {
        Run report = report(10, 10.1, 9.9);
        ReportFiles.prepare(scratch + "/new/before.html", true, List.of())
                .name(report)
                .save();

        Run saved = Run.read(scratch + "/new/before.json");

        assertThat(saved).isEqualTo(report);
        assertThat(Comparison.of(saved, report(5, 5.1, 4.9)).verdict)
                .singleElement()
                .asString()
                .startsWith("mmap, cold: faster");
        assertThat(scratch.resolve("new/before.html")).content().contains("Loading &lt;b&gt;is");
    }

    @Test
    void filesInADirectoryAreNamedAfterTheKindOfReport() throws IOException {
        ReportFiles.NamedReport named =
                ReportFiles.prepare(scratch.toString(), true, List.of()).name(report(1));

        assertThat(named.jsonPath()).startsWith(scratch + "/load-").endsWith(".json");
        assertThat(named.json().get("report_file").asText()).isEqualTo(named.htmlPath());
    }

    @Test
    void nothingIsCreatedInsideAMeasuredDataset() {
        assertThatThrownBy(() -> ReportFiles.prepare(scratch + "/results", true, List.of(scratch.toString())))
                .hasMessageContaining("a benchmark must not change");
        assertThat(scratch).isEmptyDirectory();
    }
}
