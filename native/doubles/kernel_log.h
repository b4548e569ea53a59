// A record of when each GPU ran a kernel. The CUDA stand-in writes the record and the NVML stand-in reads it, in one
// process or in several, through the file that GPU_DOUBLE_KERNELS names. Without that variable nothing is recorded.
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "script.h"

// Time is divided into slots, which are not reused for an hour.
enum { SLOT_NS = 10 * 1000 * 1000, SLOTS = 360000 };

static uint32_t (*busy_ns)[SLOTS];

__attribute__((constructor)) static void map_kernel_log(void) {
  const char *path = getenv("GPU_DOUBLE_KERNELS");
  if (path == NULL) return;
  size_t bytes = GPUS * sizeof *busy_ns;
  int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || ftruncate(file, (off_t)bytes) != 0) abort();
  busy_ns = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
}

static inline uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

// GPUs are numbered from 1, as in their UUIDs.
static inline void log_kernel(int gpu, uint64_t from, uint64_t to) {
  while (busy_ns != NULL && from < to) {
    uint64_t slot = from / SLOT_NS, end = (slot + 1) * SLOT_NS < to ? (slot + 1) * SLOT_NS : to;
    busy_ns[gpu - 1][slot % SLOTS] += (uint32_t)(end - from);
    from = end;
  }
}

static inline double kernel_percent(int gpu, uint64_t from, uint64_t to) {
  uint64_t sum = 0, first = from / SLOT_NS, last = to / SLOT_NS;
  for (uint64_t slot = first; slot < last; slot++) sum += busy_ns[gpu - 1][slot % SLOTS];
  return 100.0 * (double)sum / (double)((last - first) * SLOT_NS);
}
