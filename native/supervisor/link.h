// Messages between the supervisor, the runner and the daemon. Each is one packet: a letter, words that end in NUL, and
// perhaps a descriptor. io.balefs.cli.Link is the other end.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Where the daemon finds its descriptors.
enum { READY_FD = 3, SUPERVISOR_FD = 4, JOURNAL_FD = 5, RUNNER_FD = 6, FIRST_KEPT_FD = 7 };

// What a daemon leaves with the supervisor for its successor, from FIRST_KEPT_FD on.
enum { CONNECTION, SOURCE, SLOT_LOCK, NAMESPACE, KEPT_COUNT };

struct message {
  char kind;     // 0 once the other end has gone
  char **words;  // ends with NULL; a caller that keeps none of them passes the message to discard()
  int fd;        // -1 if there is none
};

struct message receive(int socket);
void discard(struct message message);
void transmit(int socket, char kind, const char *word, int fd);

// Moves a descriptor clear of those above, and marks it close-on-exec.
int set_aside(int fd);

// A wait status as a shell reports it.
int shell_status(int status);
