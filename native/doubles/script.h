// What the stand-ins for NVIDIA's libraries share. A test chooses their behaviour with GPU_DOUBLE, a list of words.
//
// There are three GPUs, whose UUIDs are a digit repeated. NVML numbers them 1, 2, 3 and CUDA 3, 2, 1, so a join by index
// gives wrong figures.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 3 };

static inline bool scripted(const char *word) {
  const char *script = getenv("GPU_DOUBLE");
  return script != NULL && strstr(script, word) != NULL;
}
