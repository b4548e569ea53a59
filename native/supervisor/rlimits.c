#define _GNU_SOURCE
#include "rlimits.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define KIB ((rlim_t)1 << 10)
#define MIB ((rlim_t)1 << 20)

// docs/operations.md lists these minimums, and LimitsTest runs a job at them.
static struct limit {
  int resource;
  const char *name;
  char flag;  // the option of bash's ulimit
  rlim_t unit, least;
  struct rlimit original;
} limits[] = {
    {.resource = RLIMIT_NOFILE, .name = "open files", .flag = 'n', .unit = 1, .least = 256},
    {.resource = RLIMIT_AS, .name = "address space", .flag = 'v', .unit = KIB, .least = 2048 * MIB},
    {.resource = RLIMIT_DATA, .name = "data size", .flag = 'd', .unit = KIB, .least = 1024 * MIB},
    // The limit on file size also applies to the file in memory that holds the requests being answered.
    {.resource = RLIMIT_FSIZE, .name = "file size", .flag = 'f', .unit = KIB, .least = 256 * MIB},
    // All of a user's processes count towards this limit, so no value is sure to be enough.
    {.resource = RLIMIT_NPROC, .name = "threads", .flag = 'u', .unit = 1},
    {.resource = RLIMIT_CPU, .name = "CPU time", .flag = 't', .unit = 1},
};

enum { LIMIT_COUNT = sizeof limits / sizeof *limits };

static struct rlimit original_stack;
static char text[512];

const char *raise_limits(void) {
  // Each thread that a native library starts reserves as much address space as the limit on the stack allows.
  getrlimit(RLIMIT_STACK, &original_stack);
  if (original_stack.rlim_cur > 8 * MIB) setrlimit(RLIMIT_STACK, &(struct rlimit){8 * MIB, original_stack.rlim_max});

  const char *problem = NULL;
  for (struct limit *limit = limits; limit < limits + LIMIT_COUNT; limit++) {
    getrlimit(limit->resource, &limit->original);
    rlim_t hard = limit->original.rlim_max;
    setrlimit(limit->resource, &(struct rlimit){hard, hard});
    if (problem == NULL && hard < limit->least) {
      const char *unit = limit->unit == KIB ? " KiB" : "";
      snprintf(text, sizeof text, "the limit on %s (ulimit -%c) is %ju%s, and a mount needs at least %ju%s", limit->name,
               limit->flag, (uintmax_t)(hard / limit->unit), unit, (uintmax_t)(limit->least / limit->unit), unit);
      problem = text;
    }
  }
  return problem;
}

void restore_limits(void) {
  setrlimit(RLIMIT_STACK, &original_stack);
  for (struct limit *limit = limits; limit < limits + LIMIT_COUNT; limit++) setrlimit(limit->resource, &limit->original);
}

const char *describe_limits(void) {
  text[0] = '\0';
  for (struct limit *limit = limits; limit < limits + LIMIT_COUNT; limit++) {
    if (limit->original.rlim_max == RLIM_INFINITY) continue;
    size_t used = strlen(text);
    snprintf(text + used, sizeof text - used, "%s (ulimit -%c %ju), ", limit->name, limit->flag,
             (uintmax_t)(limit->original.rlim_max / limit->unit));
  }
  return strcat(text, "and the cgroup's pids.max and memory.max");
}
