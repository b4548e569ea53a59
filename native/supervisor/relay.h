// Passes the runner's signals on to the job, unless the job has received them directly.
#pragma once

#include <sys/types.h>

// Blocks every signal and starts to record them. Call this before the job is forked. `command` is the runner's own.
void begin_relay(char **command);

// Passes signals on until the job ends, and returns its wait status.
int relay_until_exit(pid_t job);

// Stops recording signals. They stay blocked.
void end_relay(void);
