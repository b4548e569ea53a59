package io.balefs.measure.gpu;

/** The CUDA driver API, by the exact symbols behind the macros of cuda.h. Each call returns a status. */
public interface CudaLibrary {
    int cuInit(int flags);

    int cuGetErrorName(int status, long text);

    int cuDeviceGetCount(long count);

    int cuDeviceGet(long device, int ordinal);

    int cuDeviceGetUuid(long uuid, int device);

    int cuDeviceGetUuid_v2(long uuid, int device);

    int cuDeviceGetAttribute(long value, int attribute, int device);

    int cuDevicePrimaryCtxSetFlags_v2(int device, int flags);

    int cuDevicePrimaryCtxRetain(long context, int device);

    int cuDevicePrimaryCtxRelease_v2(int device);

    int cuCtxSetCurrent(long context);

    int cuCtxSynchronize();

    int cuModuleLoadData(long module, long image);

    int cuModuleGetFunction(long function, long module, long name);

    int cuModuleUnload(long module);

    int cuMemAlloc_v2(long pointer, long bytes);

    int cuMemFree_v2(long pointer);

    int cuMemcpyHtoD_v2(long to, long from, long bytes);

    int cuLaunchKernel(
            long function,
            int gridX,
            int gridY,
            int gridZ,
            int blockX,
            int blockY,
            int blockZ,
            int sharedBytes,
            long stream,
            long parameters,
            long extra);
}
