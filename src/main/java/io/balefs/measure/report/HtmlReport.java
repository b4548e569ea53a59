package io.balefs.measure.report;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.github.mustachejava.DefaultMustacheFactory;
import io.balefs.sys.ByteStrings;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/** Renders a report as one HTML page that needs no script and no other file. The template escapes every value. */
final class HtmlReport {
    private static final List<Metric> GPU_METRICS = List.of(
            Metric.UTILIZATION_PERCENT, Metric.SM_ACTIVITY_PERCENT, Metric.GPU_POWER_WATTS, Metric.GPU_MEMORY_BYTES);

    private HtmlReport() {}

    static byte[] render(Run run) {
        Map<String, Object> page = new HashMap<>();
        page.put("title", run.title());
        page.put("simulated", run.simulated());
        page.put("verdict", printable(run.verdict().stream().limit(1)));
        page.put("more", printable(run.verdict().stream().skip(1)));
        page.put("headline", run.headline().label());
        page.put("hasCases", !run.cases().isEmpty());
        page.put("bars", Charts.bars(run));
        List<Map<String, Object>> charts = Charts.timelines(run);
        page.put("hasCharts", !charts.isEmpty());
        page.put("charts", charts);
        page.put("columns", run.columns().stream().map(Metric::label).toList());
        page.put(
                "rows",
                run.cases().stream()
                        .map(row -> row(row.title(), run.columns(), row.figures()))
                        .toList());
        List<Map<String, Object>> gpus = new ArrayList<>();
        run.cases()
                .forEach(row -> row.gpus()
                        .forEach((uuid, metrics) -> gpus.add(row(
                                row.title() + ": " + uuid,
                                GPU_METRICS,
                                ReportRow.of("", "", List.of(Trial.of(metrics))).figures()))));
        page.put("hasGpus", !gpus.isEmpty());
        page.put("gpuColumns", GPU_METRICS.stream().map(Metric::label).toList());
        page.put("gpus", gpus);
        page.put("notes", printable(run.notes().stream()));
        page.put("facts", facts(run));
        StringWriter html = new StringWriter();
        new DefaultMustacheFactory().compile("report.html.mustache").execute(html, page);
        return html.toString().getBytes(UTF_8);
    }

    private static List<String> printable(Stream<String> lines) {
        return lines.map(ByteStrings::printable).toList();
    }

    private static Map<String, Object> row(String name, List<Metric> columns, Map<Metric, Estimate> metrics) {
        return Map.of(
                "name",
                ByteStrings.printable(name),
                "cells",
                columns.stream()
                        .map(metric -> Optional.ofNullable(metrics.get(metric))
                                .map(estimate -> estimate.format(metric).replace(" ±", "\n±"))
                                .orElse("n/a"))
                        .toList());
    }

    private static List<Map<String, String>> facts(Run run) {
        Environment environment = run.environment();
        Map<String, String> all = new LinkedHashMap<>(run.subject());
        all.putAll(run.settings());
        all.put("filesystem", environment.filesystem());
        all.putAll(environment.conditions());
        all.put("software", "balefs " + environment.balefs() + ", Java " + environment.java());
        all.put("started", environment.startedAt());
        return all.entrySet().stream()
                .filter(fact -> !fact.getValue().isEmpty())
                .map(fact -> Map.of(
                        "name", ByteStrings.printable(fact.getKey()), "value", ByteStrings.printable(fact.getValue())))
                .toList();
    }
}
