// The part of a mount that outlives the JVM. bin/balefs starts it, with its own path and arguments as COMMAND.
//
//   balefs-supervisor mount|run COMMAND...
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <string.h>

#include "link.h"

int main(int argc, char **argv) {
  program_invocation_short_name = "balefs";
  if (argc < 3) errx(2, "balefs-supervisor is started by balefs mount and balefs run");
  return strcmp(argv[1], "run") == 0 ? run_job(argv + 2) : supervise(argv + 2, -1);
}
