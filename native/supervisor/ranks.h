// Lets the ranks of one job on a node find each other. A rank is one of the processes that a launcher such as srun, mpirun
// or torchrun has started together. Ranks that give `balefs run` the same sources and options share one daemon, through a
// process called the coordinator (coordinator.h).
#pragma once

#include "arguments.h"

// Returns a socket to the coordinator of this rank's job, which is started first if there is none. Returns -1 if this
// process is not a rank or cannot share, and then needs a daemon of its own. `command` starts a daemon.
int join_ranks(char **command, const struct run_arguments *arguments);
