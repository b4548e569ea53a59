package io.balefs.measure.gpu;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Measures how busy a GPU's streaming multiprocessors (SMs) are, through NVML's GPU Performance Monitoring (GPM).
 * Hopper and later GPUs have GPM. NVML computes each metric over the time between two samples.
 *
 * <pre>
 * nvmlGpmMetricsGet_t  0 u32 version   4 u32 count   8, 16 the samples   24 metrics
 * nvmlGpmMetric_t      0 u32 id   4 i32 status   8 f64 value   40 bytes in all
 * </pre>
 */
final class SmActivity {
    private static final int VERSION = 1;
    private static final int METRICS_OFFSET = 24;
    private static final int METRIC_BYTES = 40;
    private static final int ANY_WORK = 1;
    private static final int SMS_BUSY = 2;
    private static final int WHOLE_GPU = -1;

    /** The array of metrics grows with each release of nvml.h. */
    private static final int REQUEST_BYTES = 64 << 10;

    /** NVML wants more than 100 ms between samples. */
    private static final long MIN_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(110);

    private final NvmlLibrary library;
    private final NativeBuffer request = NativeBuffer.allocate(REQUEST_BYTES);
    private final long device;
    private final int instance;
    private long earlierSample;
    private long laterSample;
    private long sampledAtNanos;

    /**
     * The share of time in which the GPU had any work, and the share of SMs that were busy. An unknown value is null.
     */
    record Percentages(@Nullable Double anyWork, @Nullable Double smsBusy) {
        static final Percentages UNKNOWN = new Percentages(null, null);
    }

    private SmActivity(NvmlLibrary library, long device, int instance, long earlierSample, long laterSample) {
        this.library = library;
        this.device = device;
        this.instance = instance;
        this.earlierSample = earlierSample;
        this.laterSample = laterSample;
    }

    /** Returns null if the GPU or the driver has no GPM. */
    static @Nullable SmActivity open(NvmlLibrary library, long handle, boolean isInstance) {
        try (NativeBuffer out = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES)) {
            ByteBuffer words =
                    out.bytes().putLong(0, handle).putInt(8, WHOLE_GPU).putInt(16, VERSION);
            boolean usable = (!isInstance
                            || (library.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle, out.address(0))
                                            == NvmlLibrary.OK
                                    && library.nvmlDeviceGetGpuInstanceId(handle, out.address(8)) == NvmlLibrary.OK))
                    && library.nvmlGpmQueryDeviceSupport(words.getLong(0), out.address(16)) == NvmlLibrary.OK
                    && words.getInt(20) != 0
                    && library.nvmlGpmSampleAlloc(out.address(24)) == NvmlLibrary.OK
                    && library.nvmlGpmSampleAlloc(out.address(32)) == NvmlLibrary.OK;
            return usable
                    ? new SmActivity(library, words.getLong(0), words.getInt(8), words.getLong(24), words.getLong(32))
                    : null;
        } catch (UnsatisfiedLinkError e) {
            return null;
        }
    }

    /** Returns the activity since the last call that took a sample. */
    Percentages read() {
        long now = Clock.SYSTEM.nanos();
        boolean first = sampledAtNanos == 0;
        if (!first && now - sampledAtNanos < MIN_INTERVAL_NANOS) {
            return Percentages.UNKNOWN;
        }
        if ((instance == WHOLE_GPU
                        ? library.nvmlGpmSampleGet(device, laterSample)
                        : library.nvmlGpmMigSampleGet(device, instance, laterSample))
                != NvmlLibrary.OK) {
            return Percentages.UNKNOWN;
        }
        request.bytes()
                .putInt(0, VERSION)
                .putInt(4, 2)
                .putLong(8, earlierSample)
                .putLong(16, laterSample);
        request.bytes().putInt(METRICS_OFFSET, ANY_WORK).putInt(METRICS_OFFSET + METRIC_BYTES, SMS_BUSY);
        long spare = earlierSample;
        earlierSample = laterSample;
        laterSample = spare;
        sampledAtNanos = now;
        return first || library.nvmlGpmMetricsGet(request.address(0)) != NvmlLibrary.OK
                ? Percentages.UNKNOWN
                : new Percentages(metric(0), metric(1));
    }

    private @Nullable Double metric(int index) {
        int at = METRICS_OFFSET + index * METRIC_BYTES;
        double value = request.bytes().getDouble(at + 8);
        return request.bytes().getInt(at + 4) == NvmlLibrary.OK && Double.isFinite(value) ? value : null;
    }

    void close() {
        library.nvmlGpmSampleFree(earlierSample);
        library.nvmlGpmSampleFree(laterSample);
    }
}
