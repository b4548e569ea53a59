// Makes the calls that can wait for the daemon's own answers, on behalf of the daemon. A thread that is in such a call
// cannot be killed. If the daemon made the call itself and then crashed, it would never end, no successor would start,
// and so the answer would never come.
//
//   balefs-helper notify    copies notifications from standard input to /dev/fuse, which is standard output
//   balefs-helper fill      reads files of a mount into the kernel's cache; fill.c has the commands
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fill.h"

// The supervisor learns of the daemon's end when the daemon's socket closes, so this process must not keep a copy.
static void close_inherited_descriptors(void) {
  DIR *descriptors = opendir("/proc/self/fd");
  if (descriptors == NULL) err(1, "cannot list the open descriptors");
  for (struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
    int number = atoi(entry->d_name);
    if (number > STDERR_FILENO && number != dirfd(descriptors)) close(number);
  }
  closedir(descriptors);
}

// The kernel takes one notification for each write. It answers ENOENT if it does not hold the name, which is no failure.
static int notify(void) {
  struct {
    struct fuse_out_header header;
    char body[4096];
  } message;
  while (fread(&message.header, sizeof message.header, 1, stdin) == 1) {
    size_t body_bytes = message.header.len - sizeof message.header;
    if (body_bytes > sizeof message.body || fread(message.body, body_bytes, 1, stdin) != 1) return 1;
    if (write(STDOUT_FILENO, &message, message.header.len) < 0 && errno != ENOENT) return 1;
  }
  return ferror(stdin) != 0;
}

int main(int argc, char **argv) {
  close_inherited_descriptors();
  if (argc == 2 && strcmp(argv[1], "notify") == 0) return notify();
  if (argc == 2 && strcmp(argv[1], "fill") == 0) return fill();
  errx(2, "this program is started by the balefs daemon");
}
