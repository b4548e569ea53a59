#pragma once

#include <stdbool.h>
#include <sys/types.h>

// The result of supervise() when the daemon ended before it was serving and did not report an error of its own. That is
// how a JVM ends when it cannot start. Users see the status 1 instead.
enum { NOT_STARTED = 125 };

// Runs the daemon until its mounts have gone, and returns its exit status. `runner` is -1 except under `balefs run`.
int supervise(char **command, int runner);

// Starts a job's supervisor as a child, in a session of its own. `daemon_socket` receives the runner's end of the link to
// the daemon. Returns -1 if no process can be made. Standard output is the job's, and a JVM that crashes would write
// there, so the daemon gets it only if `may_print_help`.
pid_t start_supervisor(char **command, bool may_print_help, int *daemon_socket);
