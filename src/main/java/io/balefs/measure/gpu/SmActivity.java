package io.balefs.measure.gpu;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * SM activity through GPM, on Hopper and later. It is computed between two samples.
 *
 * <pre>
 * nvmlGpmMetricsGet_t  0 u32 version   4 u32 count   8, 16 the samples   24 metrics
 * nvmlGpmMetric_t      0 u32 id   4 i32 status   8 f64 value   40 bytes in all
 * </pre>
 */
final class SmActivity {
    private static final int VERSION = 1;
    private static final int METRICS = 24;
    private static final int METRIC_BYTES = 40;
    private static final int ANY_WORK = 1;
    private static final int SMS_BUSY = 2;
    private static final int WHOLE_GPU = -1;

    /** The array of metrics grows with each release of nvml.h. */
    private static final int REQUEST_BYTES = 64 << 10;

    /** NVML wants more than 100 ms between samples. */
    private static final long SPACING_NANOS = TimeUnit.MILLISECONDS.toNanos(110);

    private final NvmlLibrary library;
    private final NativeBuffer request = NativeBuffer.allocate(REQUEST_BYTES);
    private final long device;
    private final int instance;
    private long earlier;
    private long later;
    private long sampledAtNanos;

    /** Percentages, or null. */
    record Shares(@Nullable Double anyWork, @Nullable Double smsBusy) {
        static final Shares UNKNOWN = new Shares(null, null);
    }

    private SmActivity(NvmlLibrary library, long device, int instance, long earlier, long later) {
        this.library = library;
        this.device = device;
        this.instance = instance;
        this.earlier = earlier;
        this.later = later;
    }

    /** Null where the GPU or the driver has no GPM. */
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

    /** The shares since the last call that took a sample. */
    Shares read() {
        long now = Clock.SYSTEM.nanos();
        boolean first = sampledAtNanos == 0;
        if (!first && now - sampledAtNanos < SPACING_NANOS) {
            return Shares.UNKNOWN;
        }
        if ((instance == WHOLE_GPU
                        ? library.nvmlGpmSampleGet(device, later)
                        : library.nvmlGpmMigSampleGet(device, instance, later))
                != NvmlLibrary.OK) {
            return Shares.UNKNOWN;
        }
        request.bytes().putInt(0, VERSION).putInt(4, 2).putLong(8, earlier).putLong(16, later);
        request.bytes().putInt(METRICS, ANY_WORK).putInt(METRICS + METRIC_BYTES, SMS_BUSY);
        long spare = earlier;
        earlier = later;
        later = spare;
        sampledAtNanos = now;
        return first || library.nvmlGpmMetricsGet(request.address(0)) != NvmlLibrary.OK
                ? Shares.UNKNOWN
                : new Shares(metric(0), metric(1));
    }

    private @Nullable Double metric(int index) {
        int at = METRICS + index * METRIC_BYTES;
        double value = request.bytes().getDouble(at + 8);
        return request.bytes().getInt(at + 4) == NvmlLibrary.OK && Double.isFinite(value) ? value : null;
    }

    void close() {
        library.nvmlGpmSampleFree(earlier);
        library.nvmlGpmSampleFree(later);
    }
}
