package io.balefs.measure.bench;

import static java.util.Objects.requireNonNull;

import io.balefs.measure.gpu.Cuda;
import io.balefs.measure.gpu.CudaDevice;
import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.gpu.Nvml;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The GPUs that this rank drives and watches, if it has any. */
public final class RankGpus implements AutoCloseable {
    /** How much of a batch, or of a model, is in GPU memory at a time. */
    static final int DEVICE_BYTES = 64 << 20;

    private final BenchContext bench;
    private final List<CudaDevice> devices = new ArrayList<>();
    private final List<Gpu> watched = new ArrayList<>();
    private final @Nullable Cuda cuda;
    private final String noGpuReason;
    private @Nullable Nvml nvml;

    private RankGpus(BenchContext bench, @Nullable Cuda cuda, String noGpuReason) {
        this.bench = bench;
        this.cuda = cuda;
        this.noGpuReason = noGpuReason;
    }

    /** Looks for GPUs, unless the accelerators are to be simulated. */
    static RankGpus find(BenchContext bench, boolean simulate) {
        if (simulate) {
            return new RankGpus(bench, null, "no GPU was asked for");
        }
        try {
            return new RankGpus(bench, Cuda.load(), "");
        } catch (UserError e) {
            return new RankGpus(bench, null, String.valueOf(e.getMessage()));
        }
    }

    boolean hasGpu() {
        return cuda != null;
    }

    String noGpuReason() {
        return noGpuReason;
    }

    /** A single rank uses all the visible GPUs. Several ranks use one each, because they usually share a node. */
    int defaultCount() {
        return cuda == null || bench.ranks().size() > 1 ? 1 : cuda.uuids().size();
    }

    /**
     * Opens this rank's share of the GPUs and watches them. With {@code mayShare}, {@code count} may exceed the number
     * of GPUs, and a GPU is then opened several times.
     */
    List<CudaDevice> open(int count, boolean mayShare) throws IOException {
        List<String> uuids = requireNonNull(cuda).uuids();
        if (count > uuids.size() && !mayShare) {
            throw new UserError("there " + (uuids.size() == 1 ? "is 1 GPU" : "are " + uuids.size() + " GPUs") + " for "
                    + count + " accelerators; ask for fewer, or add --simulate");
        }
        Set<String> used = new HashSet<>();
        for (int i = 0; i < count; i++) {
            int ordinal = (bench.ranks().localRank() * count + i) % uuids.size();
            devices.add(cuda.open(ordinal, DEVICE_BYTES));
            used.add(uuids.get(ordinal));
        }
        watch(gpu -> used.contains(gpu.uuid().substring("GPU-".length())));
        return devices;
    }

    /** Adds the visible GPUs that match {@code wanted} to those that are {@link #watched}. */
    void watch(Predicate<Gpu> wanted) {
        try {
            nvml = new Nvml(bench.report()::note);
            nvml.gpus().stream().filter(wanted).forEach(watched::add);
        } catch (UserError e) {
            bench.report().note("No GPU was sampled: " + e.getMessage() + ".");
        }
    }

    List<Gpu> watched() {
        return watched;
    }

    /** The model of each GPU that is watched. */
    public List<String> names() {
        return watched.stream().map(Gpu::name).toList();
    }

    @Override
    public void close() {
        devices.forEach(CudaDevice::close);
        if (nvml != null) {
            nvml.close();
        }
    }
}
