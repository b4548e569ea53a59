package io.balefs.measure.bench;

import static java.util.Objects.requireNonNull;

import io.balefs.measure.gpu.CuFile;
import io.balefs.measure.gpu.CudaDevice;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Speedup;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.measure.report.Trial;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.HumanFormat;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** {@code bench load}: how long replicas that start together take to read a model, cold, by each method. */
public final class LoadBench {
    private static final double BUDGET_PERCENT = 20;
    private static final String DIRECT = "GPUDirect Storage";

    private final BenchContext bench;
    private final RunBuilder report;
    private final List<ModelFile> files;
    private final RankGpus rankGpus;
    private final LongAdder bytesLoaded = new LongAdder();
    private List<CudaDevice> devices = List.of();

    private interface Reader {
        void load(ModelFile file, NativeBuffer piece, @Nullable CudaDevice device) throws IOException;
    }

    private record Method(String name, List<ModelFile> files, Reader reader) {}

    private LoadBench(BenchContext bench, List<ModelFile> files, RankGpus rankGpus) {
        this.bench = bench;
        this.report = bench.report();
        this.rankGpus = rankGpus;
        this.files = files;
    }

    /** Examines the model's files and describes them in the report. */
    public static LoadBench prepare(BenchContext bench, List<String> paths, RankGpus rankGpus) throws IOException {
        List<ModelFile> files = new ArrayList<>();
        RunBuilder report = bench.report();
        for (String path : paths) {
            files.add(ModelFile.examine(path));
        }
        report.subject.put("files", String.join(", ", paths));
        report.settings.put("size", HumanFormat.decimalSize((double)
                files.stream().mapToLong(ModelFile::size).sum()));
        report.settings.put("into", rankGpus.hasGpu() ? "GPU memory" : "host memory");
        report.note("Each loader reads all the files of its format into " + report.settings.get("into")
                + (rankGpus.hasGpu() ? "" : " (" + rankGpus.noGpuReason() + ")")
                + ", a piece at a time. Loaders on one node share its page cache.");

        return new LoadBench(bench, files, rankGpus);
    }

    /** {@code startup} is the whole time that a replica may take to start, if the user has one. */
    public void run(List<Integer> loaderCounts, @Nullable Duration startup, int repeats) throws IOException {
        if (rankGpus.hasGpu()) {
            devices = rankGpus.open(Collections.max(loaderCounts), true);
        }
        List<Method> methods = methods();
        methods.forEach(method -> loaderCounts.forEach(loaders -> repeats(method, loaders)));
        for (int repeat = 1; repeat <= repeats; repeat++) {
            for (int loaders : loaderCounts) {
                bench.progress("Repeat " + repeat + " of " + repeats + ": " + loaders(loaders));
                for (Method method : methods) {
                    Trial trial = trial(method, loaders);
                    repeats(method, loaders)
                            .add(
                                    startup == null
                                            ? trial
                                            : trial.with(Map.of(
                                                    Metric.STARTUP_SHARE_PERCENT,
                                                    100 * trial.get(Metric.SECONDS) / (startup.toNanos() / 1e9))));
                }
            }
        }
        for (int loaders : new LinkedHashSet<>(List.of(Collections.max(loaderCounts), Collections.min(loaderCounts)))) {
            ReportRow best = methods.stream()
                    .map(method -> ReportRow.of(method.name, "", repeats(method, loaders)))
                    .min(Comparator.comparingDouble(row -> row.mean(Metric.SECONDS)))
                    .orElseThrow();
            String text = "With " + loaders(loaders) + ", " + best.name() + " is fastest: "
                    + HumanFormat.seconds(best.mean(Metric.SECONDS)) + ".";
            report.findings.putIfAbsent("load_seconds", best.mean(Metric.SECONDS));
            if (startup != null) {
                double share = best.mean(Metric.STARTUP_SHARE_PERCENT);
                report.findings.putIfAbsent("within_budget", share <= BUDGET_PERCENT);
                text += " That is " + HumanFormat.percent(share) + " of a start-up of "
                        + HumanFormat.seconds(startup.toNanos() / 1e9) + ", "
                        + (share <= BUDGET_PERCENT ? "within" : "over")
                        + " the budget of 20 %.";
            }
            report.verdict.add(text);
        }
        summarize(methods, Collections.max(loaderCounts), repeats);
    }

    /** Recommends the method that is fastest with the most loaders. */
    private void summarize(List<Method> methods, int loaders, int repeats) {
        List<ReportRow> byTime = methods.stream()
                .map(method -> ReportRow.of(method.name, "", repeats(method, loaders)))
                .sorted(Comparator.comparingDouble(row -> row.mean(Metric.SECONDS)))
                .toList();
        ReportRow best = byTime.get(0);
        boolean hasBudget = best.has(Metric.STARTUP_SHARE_PERCENT);
        boolean overBudget = hasBudget && best.mean(Metric.STARTUP_SHARE_PERCENT) > BUDGET_PERCENT;
        Optional<Speedup> lead = byTime.stream()
                .skip(1)
                .findFirst()
                .map(next -> new Speedup(Estimate.ratio(next.values(Metric.SECONDS), best.values(Metric.SECONDS))));
        boolean settled = overBudget
                ? best.get(Metric.STARTUP_SHARE_PERCENT).settles(BUDGET_PERCENT, 1)
                : lead.map(Speedup::isSettled).orElse(repeats > 1);
        Tone tone = overBudget ? Tone.BAD : hasBudget ? Tone.GOOD : Tone.NEUTRAL;
        report.summary = new Summary(
                settled ? tone : Tone.UNSURE,
                overBudget
                        ? "Keep the model on each node's local disk, or get more read bandwidth: loading takes too long."
                        : "Load the model this way: " + best.name() + ".",
                "With " + loaders(loaders) + ", " + best.name() + " takes " + best.format(Metric.SECONDS)
                        + lead.map(speedup -> ", and is "
                                        + speedup.against(byTime.get(1).name()))
                                .orElse("") + "."
                        + (hasBudget
                                ? " Loading is " + best.format(Metric.STARTUP_SHARE_PERCENT)
                                        + " of the start-up, against a budget of 20 %."
                                : ""),
                Summary.confidenceOf(repeats, settled),
                List.of(
                        overBudget
                                ? Summary.command(
                                        "run", LocalPaths.parent(files.get(0).path()), "--", "COMMAND")
                                : "balefs size --serving --replicas N --model-size SIZE"));
        if (byTime.size() > 1) {
            report.plot(byTime.get(byTime.size() - 1).name(), Tone.NEUTRAL, byTime.get(byTime.size() - 1));
        }
        report.plot(best.name(), overBudget ? Tone.BAD : Tone.GOOD, best);
        report.chart(
                "Time to load the model",
                Metric.SECONDS,
                report.cases(),
                row -> !row.has(Metric.STARTUP_SHARE_PERCENT)
                        ? Tone.NEUTRAL
                        : row.mean(Metric.STARTUP_SHARE_PERCENT) > BUDGET_PERCENT ? Tone.BAD : Tone.GOOD);
    }

    private List<Method> methods() throws IOException {
        List<ModelFile> safetensors =
                files.stream().filter(ModelFile::safetensors).toList();
        List<ModelFile> zips =
                files.stream().filter(file -> !file.safetensors()).toList();
        List<Method> methods = new ArrayList<>(List.of(
                new Method(
                        "safetensors by mmap", safetensors, (file, piece, device) -> file.byMmap(piece, into(device))),
                new Method(
                        "safetensors by read", safetensors, (file, piece, device) -> file.byRead(piece, into(device))),
                new Method("PyTorch .bin", zips, (file, piece, device) -> file.byZip(piece, into(device)))));
        methods.removeIf(method -> method.files.isEmpty());
        String whyNot = "";
        Method direct = null;
        try {
            direct = direct(safetensors.isEmpty() ? zips : safetensors);
        } catch (IOException e) {
            whyNot = String.valueOf(e.getMessage());
        }
        whyNot = Collections.max(bench.ranks().gather(whyNot, String.class));
        if (direct != null && whyNot.isEmpty()) {
            methods.add(direct);
        }
        report.findings.put("gpudirect_storage", whyNot.isEmpty() ? "available" : "unavailable: " + whyNot);
        report.note(
                whyNot.isEmpty()
                        ? "cuFile may fall back to host memory without saying so; gdscheck shows whether this path is direct."
                        : DIRECT + " is unavailable: " + whyNot + ".");
        return methods;
    }

    /**
     * Returns the GPUDirect Storage method. It reads a page of each file first, because cuFile refuses many
     * filesystems.
     */
    private Method direct(List<ModelFile> model) throws IOException {
        if (devices.isEmpty()) {
            throw new UserError("it needs a GPU, and " + rankGpus.noGpuReason());
        }
        CuFile cuFile = CuFile.open();
        for (ModelFile file : model) {
            readDirect(cuFile, file, Math.min(file.size(), NativeBuffer.PAGE_BYTES), devices.get(0));
        }
        return new Method(
                DIRECT, model, (file, piece, device) -> readDirect(cuFile, file, file.size(), requireNonNull(device)));
    }

    private void readDirect(CuFile cuFile, ModelFile model, long bytes, CudaDevice device) throws IOException {
        try (Fd file = Fd.open(model.path(), Fd.O_RDONLY | Fd.O_DIRECT)) {
            cuFile.read(file, bytes, device, RankGpus.DEVICE_BYTES);
            bytesLoaded.add(bytes);
        } catch (ErrnoException e) {
            throw new UserError("cannot open " + model.path() + " with O_DIRECT", e);
        }
    }

    private ModelFile.Sink into(@Nullable CudaDevice device) {
        return (from, at, length) -> {
            if (device != null) {
                device.copyFromHost(from, at, length);
            }
            bytesLoaded.add(length);
        };
    }

    private String loaders(int count) {
        return HumanFormat.count((long) count * bench.ranks().size(), "loader", "loaders");
    }

    private List<Trial> repeats(Method method, int loaders) {
        return report.repeats(method.name + ", " + loaders(loaders), "");
    }

    private Trial trial(Method method, int loaders) throws IOException {
        for (ModelFile file : method.files) {
            new CacheDropper(bench, false)
                    .dropPages(LocalPaths.parent(file.path()), List.of(Name.of(LocalPaths.name(file.path()))));
        }
        Probe progress = () -> Probe.Reading.ofTotals(Map.of(Metric.READ_BYTES_PER_SECOND, bytesLoaded.doubleValue()));
        return bench.measure(bench.countersOf(method.files.get(0).path()), List.of(progress), () -> {
            Threads.together("balefs-loader", loaders, loader -> () -> {
                try (NativeBuffer piece = NativeBuffer.allocate(ModelFile.PIECE_BYTES)) {
                    for (ModelFile file : method.files) {
                        method.reader.load(file, piece, devices.isEmpty() ? null : devices.get(loader));
                    }
                }
                return true;
            });
            return Map.of();
        });
    }
}
