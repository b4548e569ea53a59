package io.balefs.measure.bench;

import static java.util.Objects.requireNonNull;

import io.balefs.measure.gpu.CuFile;
import io.balefs.measure.gpu.CudaDevice;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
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
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** {@code bench load}: how long replicas that start together take to read a model, cold, by each method. */
public final class LoadBench {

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
        LoadReport conclusions =
                new LoadReport(report, LocalPaths.parent(files.get(0).path()), startup);
        for (int loaders : new LinkedHashSet<>(List.of(Collections.max(loaderCounts), Collections.min(loaderCounts)))) {
            conclusions.addLoaders(
                    loaders(loaders),
                    methods.stream()
                            .map(method -> ReportRow.of(method.name, "", repeats(method, loaders)))
                            .toList());
        }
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
     * Returns the GPUDirect Storage method. It first reads a page of each file into each device, because cuFile refuses
     * many filesystems, and so that registering a device's memory is not timed.
     */
    private Method direct(List<ModelFile> model) throws IOException {
        if (devices.isEmpty()) {
            throw new UserError("it needs a GPU, and " + rankGpus.noGpuReason());
        }
        CuFile cuFile = CuFile.open(report::note);
        for (ModelFile file : model) {
            for (CudaDevice device : devices) {
                readDirect(cuFile, file, Math.min(file.size(), NativeBuffer.PAGE_BYTES), device);
            }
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
