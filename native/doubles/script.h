// What the stand-ins for NVIDIA's libraries share. A test chooses their behaviour with GPU_DOUBLE, a list of words that
// commas separate. Some words take a value, as in period=1000.
//
// There are three GPUs, whose UUIDs are a digit repeated. NVML numbers them 1, 2, 3 and CUDA 3, 2, 1, so a join by index
// gives wrong figures.
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 3 };

static inline const char *find_word(const char *word) {
  const char *script = getenv("GPU_DOUBLE");
  return script == NULL ? NULL : strstr(script, word);
}

static inline bool scripted(const char *word) { return find_word(word) != NULL; }

// Returns the number at this index of a value such as 100:100:60, or the fallback if the script has no such number.
// The word includes its equals sign.
static inline long scripted_number(const char *word, int index, long fallback) {
  const char *found = find_word(word);
  if (found == NULL) return fallback;
  char *end;
  long number = strtol(found + strlen(word), &end, 10);
  for (; index > 0 && *end == ':'; index--) number = strtol(end + 1, &end, 10);
  return index == 0 ? number : fallback;
}
