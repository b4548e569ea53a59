// Messages between the supervisor, the runner and the daemon. Each is one packet: a letter, words that end in NUL, and
// perhaps a descriptor. io.balefs.mount.supervisor.SupervisorSocket is the other end.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Where the daemon finds its descriptors. Those that were kept for it are listed in BALEFS_KEPT; see mounts.h.
enum { READY_FD = 3, SUPERVISOR_FD = 4, RUNNER_FD = 6 };

struct message {
  char kind;     // 0 once the other end has gone
  char **words;  // ends with NULL; a caller that keeps none of them passes the message to discard()
  int fd;        // -1 if there is none
};

struct message receive(int socket);
void discard(struct message message);
void transmit(int socket, char kind, const char *word, int fd);
void transmit_number(int socket, char kind, int number, int fd);

// Sends a copy of a message that was received.
void forward(int socket, struct message message);

// Moves a descriptor clear of the fixed numbers above, and marks it close-on-exec.
int set_aside(int fd);

// Closes the descriptors that this program has opened, which are those marked close-on-exec, apart from `keep`. A child
// calls this so that it does not hold its parent's sockets open.
void close_own_descriptors(int keep);

// Closes the descriptors above standard error that this program has inherited, unless one of `words` names them with a
// path such as /dev/fd/63.
void close_inherited_descriptors(char **words);

// Whether poll reports this event for the descriptor now. A negative descriptor has none.
bool has_event(int fd, short event);

// A wait status as a shell reports it.
int shell_status(int status);
