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
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Renders a report as one HTML page that needs no script and no other file. The templates escape every value. */
final class HtmlReport {
    private static final List<Metric> GPU_METRICS = List.of(
            Metric.UTILIZATION_PERCENT, Metric.SM_ACTIVITY_PERCENT, Metric.GPU_POWER_WATTS, Metric.GPU_MEMORY_BYTES);

    /** The flags, variables and commands of balefs that a sentence names. */
    private static final Pattern CODE =
            Pattern.compile("(?<![\\w/.-])(--label warm|--[a-z][a-z-]*(?: [A-Z][A-Z=_]+\\b)?|-- COMMAND|BALEFS_[A-Z_]+"
                    + "|balefs (?:bench [a-z]+|ab report|diagnose|pack|run|size|status))(?![\\w/])");

    private HtmlReport() {}

    static byte[] render(Run run) {
        Map<String, Object> page = new HashMap<>();
        Summary summary = run.summary();
        page.put("title", run.title());
        page.put("tone", summary.tone().key());
        page.put("recommendation", pieces(summary.recommendation()));
        page.put("reason", pieces(summary.reason()));
        page.put("confidence", pieces(summary.confidence()));
        page.put(
                "commands",
                summary.commands().stream()
                        .map(line -> Map.of(
                                "words", List.of(ByteStrings.printable(line).split("(?<= )", -1))))
                        .toList());
        Charts charts = new Charts(run);
        List<Map<String, Object>> overTime = charts.overTime();
        page.put("picture", overTime.stream().limit(1).toList());
        page.put("hasMoreOverTime", overTime.size() > 1);
        page.put("moreOverTime", overTime.stream().skip(1).toList());
        page.put("barCharts", charts.bars());
        page.put("hasVerdict", !run.verdict().isEmpty());
        page.put("verdict", sentences(run.verdict()));
        page.put("notes", sentences(run.notes()));
        page.put("hasCalculations", !run.illustrations().calculations().isEmpty());
        page.put(
                "calculations",
                run.illustrations().calculations().stream()
                        .map(line -> Map.of("name", line.name(), "value", line.value(), "formula", line.formula()))
                        .toList());
        page.put("tables", tables(run));
        page.put("facts", facts(run));
        StringWriter html = new StringWriter();
        new DefaultMustacheFactory().compile("report.html.mustache").execute(html, page);
        return html.toString().getBytes(UTF_8);
    }

    private static List<Map<String, Object>> sentences(List<String> texts) {
        return texts.stream()
                .map(text -> Map.<String, Object>of("pieces", pieces(text)))
                .toList();
    }

    /** Splits a text into pieces, each of plain text and then some code. A number stays on one line with its unit. */
    private static List<Map<String, String>> pieces(String raw) {
        String text = ByteStrings.printable(raw).replaceAll("(?<=\\d) %", "\u00a0%");
        List<Map<String, String>> pieces = new ArrayList<>();
        int from = 0;
        for (Matcher code = CODE.matcher(text); code.find(); from = code.end()) {
            pieces.add(Map.of("text", text.substring(from, code.start()), "code", code.group()));
        }
        pieces.add(Map.of("text", text.substring(from), "code", ""));
        return pieces;
    }

    private static List<Map<String, Object>> tables(Run run) {
        Map<String, Map<Metric, Estimate>> cases = new LinkedHashMap<>();
        Map<String, Map<Metric, Estimate>> gpus = new LinkedHashMap<>();
        for (ReportRow row : run.cases()) {
            cases.put(row.title(), row.figures());
            row.gpus()
                    .forEach((uuid, metrics) -> gpus.put(
                            row.title() + ": " + uuid,
                            ReportRow.of("", "", List.of(Trial.of(metrics))).figures()));
        }
        return Stream.of(
                        table("All figures", run.columns(), cases),
                        table("Each GPU, as NVML reports it", GPU_METRICS, gpus))
                .flatMap(Optional::stream)
                .toList();
    }

    private static Optional<Map<String, Object>> table(
            String title, List<Metric> columns, Map<String, Map<Metric, Estimate>> figures) {
        List<Map<String, Object>> rows = new ArrayList<>();
        figures.forEach((name, row) -> rows.add(Map.of(
                "name", ByteStrings.printable(name),
                "cells",
                        columns.stream()
                                .map(metric -> cell(metric, row.get(metric)))
                                .toList())));
        return rows.isEmpty()
                ? Optional.empty()
                : Optional.of(Map.of(
                        "title",
                        title,
                        "columns",
                        columns.stream().map(Metric::label).toList(),
                        "rows",
                        rows));
    }

    private static Map<String, String> cell(Metric metric, @Nullable Estimate figure) {
        return figure == null
                ? Map.of("value", "n/a", "interval", "")
                : Map.of("value", metric.format(figure.mean()), "interval", figure.formatInterval(metric::format));
    }

    private static List<Map<String, Object>> facts(Run run) {
        Environment environment = run.environment();
        Map<String, String> all = new LinkedHashMap<>(run.subject());
        all.putAll(run.settings());
        all.put("filesystem", environment.filesystem());
        all.putAll(environment.conditions());
        all.put("software", "balefs " + environment.balefs() + ", Java " + environment.java());
        all.put("started", environment.startedAt());
        return all.entrySet().stream()
                .filter(fact -> !fact.getValue().isEmpty())
                .map(fact -> Map.<String, Object>of(
                        "name", ByteStrings.printable(fact.getKey()),
                        "value", ByteStrings.printable(fact.getValue()),
                        "isCode",
                                fact.getKey().equals("command") || fact.getKey().equals("mount options")))
                .toList();
    }
}
