// The coordinator stands between the runners of a node's ranks and their one daemon. To the daemon it is a runner whose
// job ends when the last rank does. It belongs to no rank, so any rank may end first.
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

// Starts a coordinator that takes ranks from this listening socket. `command` starts the daemon, and `options` are the
// words of its options. Returns false if no process can be made.
bool start_coordinator(int listener, char **command, char **options);

// The process at the other end of a Unix socket.
struct ucred peer_of(int socket);
