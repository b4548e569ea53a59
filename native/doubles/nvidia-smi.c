// Stands in for nvidia-smi in tests, and reads the NVML stand-in. It knows one kind of command:
//
//   nvidia-smi --query-gpu=FIELD,... --format=csv,noheader,nounits [--loop=1]
//
// With --loop it prints only once, and then runs until it is killed.
// As in the real program, the memory that NVML calls used is shown as memory.used plus memory.reserved.
//
//   smi-disagrees   memory and power are twice NVML's      smi-old   memory.reserved is not a field
//   smi-scrubs      utilization reads 100 % unless an nvidia-smi with --loop is running, as while a driver starts
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "script.h"

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device);
int nvmlDeviceGetUUID(void *device, char *text, unsigned length);
int nvmlDeviceGetName(void *device, char *text, unsigned length);
int nvmlDeviceGetUtilizationRates(void *device, unsigned gpu_and_memory[2]);
int nvmlDeviceGetMemoryInfo(void *device, unsigned long long total_free_and_used[3]);
int nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts);

enum { TEXT_BYTES = 96, RESERVED_MIB = 400, BAD_ARGUMENT = 2, NO_DRIVER = 9 };

static const char QUERY[] = "--query-gpu=";

// A process with --loop holds a lock on the program's own file.
static int open_program(void) { return open("/proc/self/exe", O_RDONLY); }

static bool is_scrubbing(void) {
  int program = open_program();
  bool scrubbing = scripted("smi-scrubs") && flock(program, LOCK_SH | LOCK_NB) == 0;
  close(program);
  return scrubbing;
}

// Leaves the text alone if NVML cannot read the field. Returns false if there is no such field.
static bool read_field(void *device, const char *field, char *text) {
  unsigned factor = scripted("smi-disagrees") ? 2 : 1, reserved_mib = scripted("smi-old") ? 0 : RESERVED_MIB;
  unsigned rates[2], milliwatts;
  unsigned long long memory[3];
  if (strcmp(field, "uuid") == 0) {
    nvmlDeviceGetUUID(device, text, TEXT_BYTES);
  } else if (strcmp(field, "name") == 0) {
    nvmlDeviceGetName(device, text, TEXT_BYTES);
  } else if (strcmp(field, "utilization.gpu") == 0) {
    if (nvmlDeviceGetUtilizationRates(device, rates) == 0) sprintf(text, "%u", is_scrubbing() ? 100 : rates[0]);
  } else if (strcmp(field, "power.draw") == 0) {
    if (nvmlDeviceGetPowerUsage(device, &milliwatts) == 0) sprintf(text, "%.2f", factor * milliwatts / 1000.0);
  } else if (strcmp(field, "memory.used") == 0) {
    if (nvmlDeviceGetMemoryInfo(device, memory) == 0) sprintf(text, "%llu", factor * (memory[2] >> 20) - reserved_mib);
  } else if (strcmp(field, "memory.reserved") == 0 && reserved_mib > 0) {
    sprintf(text, "%u", reserved_mib);
  } else {
    return false;
  }
  return true;
}

static bool print_row(void *device, const char *list) {
  char *fields = strdup(list);
  for (char *field = strtok(fields, ","); field != NULL; field = strtok(NULL, ",")) {
    char text[TEXT_BYTES] = "[N/A]";
    if (!read_field(device, field, text)) return printf("\nField \"%s\" is not a valid field to query.\n", field), false;
    printf("%s%s", field == fields ? "" : ", ", text);
  }
  free(fields);
  return puts(""), true;
}

int main(int argc, char **argv) {
  bool loops = argc == 4 && strcmp(argv[3], "--loop=1") == 0;
  if ((argc != 3 && !loops) || strncmp(argv[1], QUERY, strlen(QUERY)) != 0 ||
      strcmp(argv[2], "--format=csv,noheader,nounits") != 0) {
    return puts("Invalid combination of input arguments."), BAD_ARGUMENT;
  }
  if (nvmlInit_v2() != 0) return puts("NVIDIA-SMI has failed because it cannot reach the driver."), NO_DRIVER;
  for (unsigned index = 0; index < GPUS; index++) {
    void *device;
    if (nvmlDeviceGetHandleByIndex_v2(index, &device) == 0 && !print_row(device, argv[1] + strlen(QUERY))) return BAD_ARGUMENT;
  }
  if (loops && flock(open_program(), LOCK_EX) == 0) pause();
  return 0;
}
