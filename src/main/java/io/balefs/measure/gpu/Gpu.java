package io.balefs.measure.gpu;

import io.balefs.sys.NativeBuffer;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One GPU as NVML shows it, or one instance of a GPU that is partitioned with MIG (Multi-Instance GPU). One thread at a
 * time may read it.
 */
public final class Gpu {
    private static final int MEMORY_USED_OFFSET = 16;

    private final NvmlLibrary library;
    private final NativeBuffer out = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES);
    private final long handle;
    private final String uuid;
    private final String name;
    private final Consumer<String> notes;
    private final @Nullable SmActivity activity;
    private final boolean partitioned;
    private boolean lost;

    /** A value that could not be read is null. */
    public record Reading(
            @Nullable Double utilizationPercent,
            @Nullable Double smActivityPercent,
            @Nullable Double memoryBytes,
            @Nullable Double powerWatts) {}

    Gpu(NvmlLibrary library, long handle, String uuid, Consumer<String> notes) {
        this.library = library;
        this.handle = handle;
        this.uuid = uuid;
        this.notes = notes;
        name = library.nvmlDeviceGetName(handle, out.address(0), NvmlLibrary.TEXT_BYTES) == NvmlLibrary.OK
                ? NativeBuffer.stringAt(out.address(0))
                : "GPU";
        boolean instance = uuid.startsWith("MIG-");
        partitioned = instance
                || (library.nvmlDeviceGetMigMode(handle, out.address(0), out.address(4)) == NvmlLibrary.OK
                        && out.bytes().getInt(0) == 1);
        activity = SmActivity.open(library, handle, instance);
        if (partitioned) {
            notes.accept(uuid + " is under MIG, where NVML gives no utilization"
                    + (activity == null ? "." : "; GPM's share of time with any work stands in."));
        }
    }

    public String uuid() {
        return uuid;
    }

    public String name() {
        return name;
    }

    public Reading read() {
        Double utilization =
                !partitioned && succeeds("utilization", library.nvmlDeviceGetUtilizationRates(handle, out.address(0)))
                        ? Double.valueOf(out.bytes().getInt(0))
                        : null;
        Double memory = succeeds("memory", library.nvmlDeviceGetMemoryInfo(handle, out.address(0)))
                ? Double.valueOf((double) out.bytes().getLong(MEMORY_USED_OFFSET))
                : null;
        Double power = succeeds("power", library.nvmlDeviceGetPowerUsage(handle, out.address(0)))
                ? Double.valueOf(out.bytes().getInt(0) / 1000.0)
                : null;
        SmActivity.Percentages percentages =
                activity == null || lost ? SmActivity.Percentages.UNKNOWN : activity.read();
        return new Reading(partitioned ? percentages.anyWork() : utilization, percentages.smsBusy(), memory, power);
    }

    private boolean succeeds(String what, int status) {
        if (status == NvmlLibrary.GPU_LOST) {
            lost = true;
            notes.accept(uuid + " was lost; its figures end there.");
        } else if (status != NvmlLibrary.OK) {
            notes.accept("The " + what + " of " + uuid + " is missing: " + Libraries.describe(library, status) + ".");
        }
        return status == NvmlLibrary.OK;
    }

    void close() {
        if (activity != null) {
            activity.close();
        }
    }
}
