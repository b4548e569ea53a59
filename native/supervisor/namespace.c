#define _GNU_SOURCE
#include "namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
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

const char *mount_in_namespace(const char *path, unsigned long flags, const char *options, int *connection) {
  const char *problem = enter_mount_namespace();
  if (problem != NULL) return problem;
  // The kernel requires /dev/fuse to be opened inside the user namespace.
  if ((*connection = open("/dev/fuse", O_RDWR | O_CLOEXEC)) < 0) return failure("cannot open /dev/fuse");
  char *all;
  if (asprintf(&all, "fd=%d,%s", *connection, options) < 0 || mount(path, path, "fuse.balefs", flags, all) != 0) {
    return failure("cannot mount in a namespace");
  }
  return NULL;
}
