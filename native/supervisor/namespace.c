#define _GNU_SOURCE
#include "namespace.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *failure(const char *step) {
  static char text[256];
  snprintf(text, sizeof text, "%s: %s", step, strerror(errno));
  return text;
}

// If this fails, errno is that of the open or the write.
static bool write_file(const char *path, const char *format, unsigned id) {
  int fd = open(path, O_WRONLY);
  if (fd < 0) return false;
  bool written = dprintf(fd, format, id, id) > 0;
  int error = errno;
  close(fd);
  errno = error;
  return written;
}

const char *enter_mount_namespace(void) {
  unsigned uid = geteuid(), gid = getegid();
  if (uid != 0 || unshare(CLONE_NEWNS) != 0) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return failure("cannot make a user namespace");
    if (!write_file("/proc/self/setgroups", "deny", 0) || !write_file("/proc/self/uid_map", "%u %u 1", uid) ||
        !write_file("/proc/self/gid_map", "%u %u 1", gid)) {
      return failure("cannot set up a user namespace");
    }
  }
  return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 ? NULL : failure("cannot change mounts in a namespace");
}

// `connection` receives the descriptor of /dev/fuse.
static const char *mount_fuse(const char *path, unsigned long flags, const char *options, int *connection) {
  // The kernel requires /dev/fuse to be opened inside the user namespace.
  if ((*connection = open("/dev/fuse", O_RDWR | O_CLOEXEC)) < 0) return failure("cannot open /dev/fuse");
  char *all;
  if (asprintf(&all, "fd=%d,%s", *connection, options) < 0 || mount(path, path, "fuse.balefs", flags, all) != 0) {
    return failure("cannot mount in a namespace");
  }
  return NULL;
}

struct message mount_for_daemon(int daemon_socket, struct message request) {
  const char *problem = enter_mount_namespace();
  while (request.kind == 'M') {
    const char *path = request.words[0];
    unsigned long flags = strtoul(request.words[1], NULL, 10);
    int connection = -1;
    if (problem != NULL || (problem = mount_fuse(path, flags, request.words[2], &connection)) != NULL) {
      transmit(daemon_socket, 'D', problem, -1);
      return (struct message){.fd = -1};
    }
    transmit_number(daemon_socket, 'C', getpid(), connection);
    close(connection);
    int namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    transmit(daemon_socket, 'N', "", namespace);
    close(namespace);
    request = receive(daemon_socket);
    // Until it has asked, the kernel takes the mount's root for root's, whom a user namespace lets nobody write for.
    if (request.kind != 0 && (flags & MS_RDONLY) == 0) stat(path, &(struct stat){0});
  }
  return request;
}

static bool is_same_file(const struct stat *one, const struct stat *other) {
  return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

const char *join_namespaces(int user_namespace, int mount_namespace) {
  struct stat ours, theirs, old_root, new_root;
  char directory[PATH_MAX];
  bool has_path = getcwd(directory, sizeof directory) != NULL;
  int old_directory = open(".", O_PATH | O_CLOEXEC);
  if (stat("/proc/self/ns/user", &ours) != 0 || fstat(user_namespace, &theirs) != 0 || stat("/", &old_root) != 0) {
    return failure("cannot look at this process's namespaces");
  }
  // The kernel refuses to move a process to the user namespace that it is in, as root's ranks are (userns_install).
  if (!is_same_file(&ours, &theirs) && setns(user_namespace, CLONE_NEWUSER) != 0) {
    return failure("cannot join the user namespace");
  }
  // This call also sets the root and the working directory to the root of the namespace (mntns_install).
  if (setns(mount_namespace, CLONE_NEWNS) != 0) return failure("cannot join the mount namespace");
  if (stat("/", &new_root) != 0 || !is_same_file(&old_root, &new_root)) return "joining would leave this chroot";
  if ((!has_path || chdir(directory) != 0) && fchdir(old_directory) != 0) return failure("cannot keep the working directory");
  return NULL;
}

void enter_working_directory_again(char **mount_points) {
  char directory[PATH_MAX];
  if (getcwd(directory, sizeof directory) == NULL) return;
  while (*mount_points != NULL && strncmp(directory, *mount_points, strlen(*mount_points)) != 0) mount_points++;
  if (*mount_points != NULL && chdir(directory) != 0) warn("cannot enter %s through the mount", directory);
}
