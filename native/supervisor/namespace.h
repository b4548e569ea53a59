// Gives a job a mount namespace of its own, and mounts in it. Each function returns NULL if it succeeds, and otherwise
// names the step that failed and the error. io.balefs.mount.NamespaceAdvice chooses a remedy from that text.
#pragma once

// Moves this process to a new mount namespace. Without root, that also takes a new user namespace.
const char *enter_mount_namespace(void);

// Enters a new mount namespace and mounts balefs at `path`. `connection` receives the descriptor of /dev/fuse.
const char *mount_in_namespace(const char *path, unsigned long flags, const char *options, int *connection);
