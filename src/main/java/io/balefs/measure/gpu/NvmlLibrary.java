package io.balefs.measure.gpu;

/**
 * The functions of libnvidia-ml, by the exact symbols behind the macros of nvml.h. All but {@code nvmlErrorString}
 * return a status.
 */
public interface NvmlLibrary {
    int OK = 0;

    int GPU_LOST = 15;

    /** The maximum size of a UUID or a name. */
    int TEXT_BYTES = 96;

    int nvmlInit_v2();

    int nvmlShutdown();

    int nvmlDeviceGetCount_v2(long count);

    int nvmlDeviceGetHandleByIndex_v2(int index, long device);

    int nvmlDeviceGetHandleByUUID(long uuid, long device);

    int nvmlDeviceGetUUID(long device, long text, int length);

    int nvmlDeviceGetName(long device, long text, int length);

    int nvmlDeviceGetUtilizationRates(long device, long rates);

    int nvmlDeviceGetMemoryInfo(long device, long memory);

    int nvmlDeviceGetPowerUsage(long device, long milliwatts);

    int nvmlDeviceGetMigMode(long device, long current, long pending);

    int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(long instance, long device);

    int nvmlDeviceGetGpuInstanceId(long instance, long id);

    int nvmlGpmQueryDeviceSupport(long device, long support);

    int nvmlGpmSampleAlloc(long sample);

    int nvmlGpmSampleFree(long sample);

    int nvmlGpmSampleGet(long device, long sample);

    int nvmlGpmMigSampleGet(long device, int instanceId, long sample);

    int nvmlGpmMetricsGet(long request);

    long nvmlErrorString(int status);
}
