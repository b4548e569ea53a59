// Stands in for libcuda.so.1 in tests. Device memory is host memory, and the kernel sleeps. Calls check their arguments
// and that the thread has a context. CUDA_VISIBLE_DEVICES may be one ordinal.
//
//   no-cuda   there is no device      bad-ptx   the module does not load      mig   the first device is an instance
//
// With -DREAL_HEADER and cuda.h on the include path, it compiles against NVIDIA's own declarations.
#include <stdint.h>
#include <time.h>

#include "script.h"
#include "kernel_log.h"

#ifdef REAL_HEADER
#include <cuda.h>
#else
typedef int CUresult, CUdevice, CUdevice_attribute;
typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUmodule, *CUfunction, *CUstream;
typedef struct { char bytes[16]; } CUuuid;
#endif

enum { BAD_VALUE = 1, NO_DEVICE = 100, BAD_CONTEXT = 201, BAD_PTX = 218, NOT_FOUND = 500, MULTIPROCESSORS = 132 };

static char contexts[GPUS], module, function;
static _Thread_local void *current;
static _Thread_local uint64_t pending_ns;

static int in_context(bool valid) { return current == NULL ? BAD_CONTEXT : valid ? 0 : BAD_VALUE; }

CUresult cuInit(unsigned flags) { return scripted("no-cuda") ? NO_DEVICE : flags == 0 ? 0 : BAD_VALUE; }

CUresult cuGetErrorName(CUresult status, const char **text) {
  *text = (int)status == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_INVALID_PTX";
  return (int)status == NO_DEVICE || (int)status == BAD_PTX ? 0 : BAD_VALUE;
}

CUresult cuDeviceGetCount(int *count) { return *count = getenv("CUDA_VISIBLE_DEVICES") != NULL ? 1 : GPUS, 0; }

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  return *device = visible != NULL ? atoi(visible) : ordinal, 0;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  return memset(uuid->bytes, 0x11 * (device == 0 && scripted("mig") ? 4 : GPUS - device), 16), 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  return *value = MULTIPROCESSORS, attribute == 16 && device < GPUS ? 0 : BAD_VALUE;
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) { return device < GPUS && flags == 4 ? 0 : BAD_VALUE; }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { return *context = (CUcontext)&contexts[device], 0; }

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { return device < GPUS ? 0 : BAD_VALUE; }

CUresult cuCtxSetCurrent(CUcontext context) {
  return current = context, (uintptr_t)context - (uintptr_t)contexts < GPUS ? 0 : BAD_CONTEXT;
}

CUresult cuModuleLoadData(CUmodule *loaded, const void *image) {
  *loaded = (CUmodule)&module;
  return scripted("bad-ptx") || strstr(image, ".entry spin") == NULL ? BAD_PTX : in_context(true);
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule loaded, const char *name) {
  return *found = (CUfunction)&function, strcmp(name, "spin") == 0 ? in_context((void *)loaded == &module) : NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule loaded) { return in_context((void *)loaded == &module); }

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) { return *pointer = (uintptr_t)malloc(bytes), in_context(bytes > 0); }

CUresult cuMemFree_v2(CUdeviceptr pointer) { return free((void *)(uintptr_t)pointer), in_context(true); }

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
  return memcpy((void *)(uintptr_t)to, from, bytes), in_context(true);
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void **parameters, void **extra) {
  pending_ns = *(uint64_t *)parameters[0];
  uint64_t start = now_ns();
  if (current != NULL) log_kernel(GPUS - (int)((char *)current - contexts), start, start + pending_ns);
  return in_context((void *)kernel == &function && grid_x == MULTIPROCESSORS && grid_y * grid_z * block_y * block_z == 1 &&
                    block_x == 32 && shared == 0 && stream == NULL && extra == NULL);
}

CUresult cuCtxSynchronize(void) {
  nanosleep(&(struct timespec){(time_t)(pending_ns / 1000000000), (long)(pending_ns % 1000000000)}, NULL);
  pending_ns = 0;
  return in_context(true);
}
