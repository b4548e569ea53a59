// Brings a mount's names and pages into the kernel's cache: the names by listing directories, and the pages by asking for
// readahead or by storing them. io.balefs.vfs.fill.FillHelper sends the commands on standard input, which is a socket that
// also takes the answers. Each command is a letter and a text that ends in NUL.
//
// Standard output is a second socket. For each S command, the daemon sends its /dev/fuse descriptor there, and gets back
// how many files were stored. The helper holds that descriptor only while it makes no request of the mount. Otherwise a
// request that no daemon is left to answer would keep the connection open, and so would wait for ever.
//
//   B SIZE PATH          map the daemon's buffer, which is the file at this path      answers y or n
//   M MAJOR:MINOR PATH   enter the mount at this path, if it has this device number   answers y or n
//   D NAME               enter this subdirectory                                      answers y or n
//   L                    list some more of the directory                              answers y, or n at its end
//   F SIZE NAME          start reading this file of the directory
//   W                    wait until the last of those files has been read             answers y or n
//   S COUNT              store the files whose stored_file records follow             answers y or n
//   Q                    leave the mount, so that it can be unmounted                 answers y
#define _GNU_SOURCE
#include "fill.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

// The kernel cuts one request for readahead to the mount's readahead size (force_page_cache_ra), which is at least this.
enum { READAHEAD_BYTES = 128 << 10 };

struct stored_file {
  uint64_t node;
  uint32_t offset, size;  // of its bytes in the buffer
};

static char *buffer;
static int directory = -1, file = -1;
static off_t file_bytes;
static dev_t device;

static bool replace(int *descriptor, int opened) {
  if (*descriptor >= 0) close(*descriptor);
  *descriptor = opened;
  return opened >= 0;
}

static bool map_buffer(const char *text) {
  char *path;
  size_t size = strtoul(text, &path, 10);
  int shared = open(path + 1, O_RDONLY);
  buffer = mmap(NULL, size, PROT_READ, MAP_SHARED, shared, 0);
  close(shared);
  return buffer != MAP_FAILED;
}

// Another filesystem may be mounted at the path, or on a directory inside the mount.
static bool enter(int parent, const char *name) {
  struct stat found;
  return replace(&directory, openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW)) &&
         ((fstat(directory, &found) == 0 && found.st_dev == device) || replace(&directory, -1));
}

static bool enter_mount(const char *text) {
  char *rest;
  unsigned major = (unsigned)strtoul(text, &rest, 10);
  device = makedev(major, (unsigned)strtoul(rest + 1, &rest, 10));
  return enter(AT_FDCWD, rest + 1);
}

static bool list_some(void) {
  static char entries[64 << 10];
  return syscall(SYS_getdents64, directory, entries, sizeof entries) > 0;
}

// O_NONBLOCK keeps the open from waiting if the name has become a FIFO.
static void start_reading(const char *text) {
  char *name;
  file_bytes = strtol(text, &name, 10);
  if (!replace(&file, openat(directory, name + 1, O_RDONLY | O_NOFOLLOW | O_NONBLOCK))) return;
  for (off_t offset = 0; offset < file_bytes; offset += READAHEAD_BYTES) {
    posix_fadvise(file, offset, READAHEAD_BYTES, POSIX_FADV_WILLNEED);
  }
}

static bool await_last_file(void) {
  char last;
  return pread(file, &last, 1, file_bytes - 1) == 1;
}

static int receive_device(void) {
  char byte;
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
  } control;
  struct iovec data = {&byte, 1};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  if (recvmsg(STDOUT_FILENO, &message, 0) != 1 || CMSG_FIRSTHDR(&message) == NULL) exit(1);
  int received;
  memcpy(&received, CMSG_DATA(&control.header), sizeof received);
  return received;
}

static bool has_daemon_ended(void) {
  return poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0;
}

// A store waits for any read of the same file that the daemon has yet to answer, so none is begun without a daemon. The
// kernel answers ENOENT for a file that it does not hold, which is no failure.
static bool store_files(const char *text) {
  int connection = receive_device();
  uint32_t stored = 0;
  bool failed = false;
  for (long left = strtol(text, NULL, 10); left > 0; left--) {
    struct stored_file next;
    if (fread(&next, sizeof next, 1, stdin) != 1 || has_daemon_ended()) exit(1);
    struct {
      struct fuse_out_header header;
      struct fuse_notify_store_out store;
    } head = {{.len = sizeof head + next.size, .error = FUSE_NOTIFY_STORE}, {.nodeid = next.node, .size = next.size}};
    struct iovec parts[] = {{&head, sizeof head}, {buffer + next.offset, next.size}};
    if (writev(connection, parts, 2) >= 0) {
      stored++;
    } else {
      failed |= errno != ENOENT;
    }
  }
  close(connection);
  return write(STDOUT_FILENO, &stored, sizeof stored) == sizeof stored && !failed;
}

static void answer(bool yes) {
  if (write(STDIN_FILENO, yes ? "y" : "n", 1) != 1) exit(1);
}

int fill(void) {
  char *command = NULL;
  for (size_t room = 0; getdelim(&command, &room, '\0', stdin) > 0;) {
    const char *text = command + 1;
    switch (command[0]) {
      case 'B': answer(map_buffer(text)); break;
      case 'M': answer(enter_mount(text)); break;
      case 'D': answer(enter(directory, text)); break;
      case 'L': answer(list_some()); break;
      case 'F': start_reading(text); break;
      case 'W': answer(await_last_file()); break;
      case 'S': answer(store_files(text)); break;
      case 'Q':
        replace(&file, -1);
        replace(&directory, -1);
        answer(true);
        break;
      default: return 2;
    }
  }
  return 0;
}
