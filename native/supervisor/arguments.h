// Reads the arguments of `balefs run`, for the two cases in which no daemon of this process does: the JVM cannot start,
// or another rank's daemon serves the job. io.balefs.cli.mount.RunArguments has the full rules.
#pragma once

#include <stdbool.h>

// Every list ends with NULL.
struct run_arguments {
  char **roots;    // the real paths of the sources, with those of --writable-source last
  char **options;  // the words of the options, with a real path as the value of --writable-source
  char **command;
  bool may_run_raw;  // whether --fallback raw or --experiment was given
};

// `words` starts with "run". Returns false if the words are wrong, or cannot be understood without the daemon.
bool parse_run_arguments(char **words, struct run_arguments *parsed);
