// Gives a job a mount namespace of its own, and mounts in it. A function that returns a text returns NULL if it succeeds,
// and otherwise names the step that failed and the error. io.balefs.mount.NamespaceAdvice chooses a remedy from that text.
#pragma once

#include "link.h"

// Moves this process to a new mount namespace. Without root, that also takes a new user namespace.
const char *enter_mount_namespace(void);

// Enters a new mount namespace, and makes the mounts that the daemon asks for, starting with the M message `request`.
// Returns the daemon's first message of another kind. The kind of the result is 0 if a mount failed or the daemon ended.
struct message mount_for_daemon(int daemon_socket, struct message request);

// Moves this process to the user namespace and the mount namespace that another process has made.
const char *join_namespaces(int user_namespace, int mount_namespace);

// A working directory below one of these mount points is still the raw one until it is entered again.
void enter_working_directory_again(char **mount_points);
