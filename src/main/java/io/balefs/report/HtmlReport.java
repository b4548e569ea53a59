package io.balefs.report;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.github.mustachejava.DefaultMustacheFactory;
import io.balefs.sys.Text;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/** A run as one page that needs no script and no other file. The template escapes every value. */
public final class HtmlReport {
    private static final List<Figure> GPU_FIGURES = List.of(
            Figure.UTILIZATION_PERCENT, Figure.SM_ACTIVITY_PERCENT, Figure.GPU_POWER_WATTS, Figure.GPU_MEMORY_BYTES);

    private HtmlReport() {}

    public static byte[] render(Run run) {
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
        page.put("columns", run.columns().stream().map(Figure::label).toList());
        page.put(
                "rows",
                run.cases().stream()
                        .map(row -> row(row.title(), run.columns(), row.figures()))
                        .toList());
        List<Map<String, Object>> gpus = new ArrayList<>();
        run.cases()
                .forEach(row -> row.gpus()
                        .forEach((uuid, figures) -> gpus.add(row(
                                row.title() + ": " + uuid,
                                GPU_FIGURES,
                                Case.of("", "", List.of(Trial.of(figures))).figures()))));
        page.put("hasGpus", !gpus.isEmpty());
        page.put("gpuColumns", GPU_FIGURES.stream().map(Figure::label).toList());
        page.put("gpus", gpus);
        page.put("notes", printable(run.notes().stream()));
        page.put("facts", facts(run));
        StringWriter html = new StringWriter();
        new DefaultMustacheFactory().compile("report.html.mustache").execute(html, page);
        return html.toString().getBytes(UTF_8);
    }

    private static List<String> printable(Stream<String> lines) {
        return lines.map(Text::printable).toList();
    }

    private static Map<String, Object> row(String name, List<Figure> columns, Map<Figure, Estimate> figures) {
        return Map.of(
                "name",
                Text.printable(name),
                "cells",
                columns.stream()
                        .map(figure -> Optional.ofNullable(figures.get(figure))
                                .map(estimate -> estimate.format(figure).replace(" ±", "\n±"))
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
                .map(fact -> Map.of("name", Text.printable(fact.getKey()), "value", Text.printable(fact.getValue())))
                .toList();
    }
}
