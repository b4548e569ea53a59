package io.balefs.measure.diagnose;

import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Reads each GPU by itself for a {@link JobHistory}, and reports their mean to the sampler. */
final class EachGpuProbe implements Probe {
    private final List<GpuProbe> probes;
    private final JobHistory history;

    EachGpuProbe(List<Gpu> gpus, JobHistory history) {
        probes = gpus.stream().map(gpu -> new GpuProbe(List.of(gpu))).toList();
        this.history = history;
    }

    @Override
    public Reading read() {
        List<Map<Metric, Double>> readings =
                probes.stream().map(probe -> probe.read().levels()).toList();
        history.setGpus(readings);
        return new Reading(Map.of(), Metric.merge(readings));
    }

    /** Returns the means of each GPU over the trial, by its UUID. */
    Map<String, Map<Metric, Double>> means(Trial trial) {
        Map<String, Map<Metric, Double>> means = new LinkedHashMap<>();
        probes.forEach(probe -> means.putAll(probe.addTo(trial).gpus()));
        return means;
    }
}
