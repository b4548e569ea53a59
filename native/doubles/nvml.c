// Stands in for libnvidia-ml.so.1 in tests. GPU n reads 10n % utilization, 5n % SM activity, 100n W and n GiB.
//
//   no-driver   NVML does not start        denied    GPU 2 may not be opened
//   no-power    power is not supported     lost      GPU 1 is lost after a few readings
//   no-gpm      an older GPU               mig       GPU 3 is partitioned, and CUDA sees an instance of it
//
//   busy=A:B:C    GPUs 1, 2 and 3 work for these percentages of the time
//   spins=A:B:C   a GPU whose number is 1 spins in a collective whenever it has no work, so it reads 100 % utilization
//                 while its SM activity still follows its work
//   period=MS     the sampling period, 1000 by default; see below
//
// With GPU_DOUBLE_KERNELS set (see kernel_log.h), a GPU's work is the kernels that the CUDA stand-in has run. As in
// the real NVML, utilization then describes the last whole sampling period, and so lags behind the kernels.
//
// With -DREAL_HEADER and nvml.h on the include path, it compiles against NVIDIA's own declarations.
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "script.h"
#include "kernel_log.h"

#ifdef REAL_HEADER
#include <nvml.h>
#else
typedef int nvmlReturn_t;
typedef void *nvmlDevice_t, *nvmlGpmSample_t;
typedef struct { unsigned gpu, memory; } nvmlUtilization_t;
typedef struct { unsigned long long total, free, used; } nvmlMemory_t;
typedef struct { unsigned version, isSupportedDevice; } nvmlGpmSupport_t;
typedef struct { unsigned metricId; nvmlReturn_t nvmlReturn; double value; char *names[3]; } nvmlGpmMetric_t;
typedef struct { unsigned version, numMetrics; nvmlGpmSample_t sample1, sample2; nvmlGpmMetric_t metrics[333]; } nvmlGpmMetricsGet_t;
#endif

_Static_assert(offsetof(nvmlMemory_t, used) == 16 && offsetof(nvmlGpmMetricsGet_t, metrics) == 24, "layout");
_Static_assert(sizeof(nvmlGpmMetric_t) == 40 && offsetof(nvmlGpmMetric_t, value) == 8, "layout");
_Static_assert(sizeof(nvmlGpmMetricsGet_t) <= 65536 && sizeof(nvmlDevice_t) == 8, "layout");

enum { UNINITIALIZED = 1, BAD_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15 };
enum { INSTANCE = 4, INSTANCE_ID = 7 };

struct sample {
  int gpu;
  uint64_t at_ns;
};

static int users, readings;

// Handles have high bits, as pointers do.
static void put_handle(void *device, int gpu) { memcpy(device, &(uint64_t){UINT64_C(0x7f0000000000) + gpu}, 8); }

static int gpu_of(nvmlDevice_t device) {
  uint64_t bits;
  memcpy(&bits, &device, 8);
  if (bits - UINT64_C(0x7f0000000001) >= INSTANCE) abort();
  return (int)(bits & 0xff);
}

static struct sample *sample_of(nvmlGpmSample_t sample) {
  struct sample *pointer;
  memcpy(&pointer, &sample, 8);
  return pointer;
}

static int state(int gpu) {
  if (users == 0) return UNINITIALIZED;
  if (gpu == 2 && scripted("denied")) return NO_PERMISSION;
  return gpu == 1 && scripted("lost") && readings > 3 ? LOST : 0;
}

static double work_percent(int gpu, uint64_t from, uint64_t to) {
  return busy_ns != NULL && gpu <= GPUS ? kernel_percent(gpu, from, to) : (double)scripted_number("busy=", gpu - 1, 10 * gpu);
}

static double utilization_percent(int gpu, uint64_t from, uint64_t to) {
  return scripted_number("spins=", gpu - 1, 0) ? 100 : work_percent(gpu, from, to);
}

static void uuid_of(int gpu, char *text, size_t length) {
  snprintf(text, length, "%s-00000000-0000-0000-0000-000000000000", gpu == INSTANCE ? "MIG" : "GPU");
  for (char *digit = text; (digit = strchr(digit, '0')) != NULL;) *digit = (char)('0' + gpu);
}

nvmlReturn_t nvmlInit_v2(void) { return scripted("no-driver") ? NO_DRIVER : (users++, 0); }

nvmlReturn_t nvmlShutdown(void) { return users == 0 ? UNINITIALIZED : (users--, 0); }

const char *nvmlErrorString(nvmlReturn_t status) {
  switch ((int)status) {
    case NOT_SUPPORTED: return "Not Supported";
    case NO_PERMISSION: return "Insufficient Permissions";
    case NOT_FOUND: return "Not Found";
    case NO_DRIVER: return "Driver Not Loaded";
    default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { return *count = GPUS, state(0); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
  put_handle(device, (int)index + 1);
  return index < GPUS ? state((int)index + 1) : BAD_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
  char known[96];
  for (int gpu = 1; gpu <= (scripted("mig") ? INSTANCE : GPUS); gpu++) {
    uuid_of(gpu, known, sizeof known);
    if (strcmp(uuid, known) == 0) return put_handle(device, gpu), state(gpu);
  }
  return (nvmlReturn_t)NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned length) {
  return uuid_of(gpu_of(device), text, length), state(gpu_of(device));
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned length) {
  return snprintf(text, length, "Test double %d", gpu_of(device)), state(gpu_of(device));
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
  int gpu = gpu_of(device);
  readings += gpu == 1;
  uint64_t period = (uint64_t)scripted_number("period=", 0, 1000) * 1000000, end = now_ns() / period * period;
  unsigned percent = (unsigned)(utilization_percent(gpu, end - period, end) + 0.5);
  *rates = (nvmlUtilization_t){.gpu = state(gpu) == 0 ? percent : 0, .memory = 99};
  return gpu >= 3 && scripted("mig") ? NOT_SUPPORTED : state(gpu);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  *memory = (nvmlMemory_t){.total = 80ull << 30, .free = 7, .used = (unsigned long long)gpu_of(device) << 30};
  return state(gpu_of(device));
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) {
  *milliwatts = 100000u * gpu_of(device);
  return scripted("no-power") ? NOT_SUPPORTED : state(gpu_of(device));
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
  *current = *pending = gpu_of(device) == 3;
  return scripted("mig") ? 0 : NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t instance, nvmlDevice_t *device) {
  return put_handle(device, 3), gpu_of(instance) == INSTANCE ? 0 : BAD_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t instance, unsigned *id) {
  return *id = INSTANCE_ID, gpu_of(instance) == INSTANCE ? 0 : BAD_ARGUMENT;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
  support->isSupportedDevice = !scripted("no-gpm");
  return support->version == 1 ? state(gpu_of(device)) : BAD_ARGUMENT;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
  memcpy(sample, &(void *){calloc(1, sizeof(struct sample))}, 8);
  return 0;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { return free(sample_of(sample)), 0; }

static int take(int gpu, nvmlGpmSample_t sample) {
  *sample_of(sample) = (struct sample){gpu, now_ns()};
  return state(gpu);
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) { return take(gpu_of(device), sample); }

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned id, nvmlGpmSample_t sample) {
  return gpu_of(device) == 3 && id == INSTANCE_ID ? take(INSTANCE, sample) : BAD_ARGUMENT;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
  struct sample *first = sample_of(request->sample1), *second = sample_of(request->sample2);
  if (request->version != 1 || first->gpu != second->gpu || second->at_ns <= first->at_ns + 100000000) {
    return (nvmlReturn_t)BAD_ARGUMENT;
  }
  for (unsigned i = 0; i < request->numMetrics; i++) {
    unsigned id = request->metrics[i].metricId;
    request->metrics[i].nvmlReturn = id == 1 || id == 2 ? 0 : NOT_SUPPORTED;
    request->metrics[i].value = id == 1 ? utilization_percent(first->gpu, first->at_ns, second->at_ns)
                                        : work_percent(first->gpu, first->at_ns, second->at_ns) / 2;
  }
  return 0;
}
