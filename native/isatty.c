// The library that `balefs run --fast-python` preloads. Python before 3.14 calls isatty for each file that it opens. The
// C library answers with an ioctl, which the kernel passes to the daemon every time. A regular file is never a terminal,
// so this isatty answers for regular files from the attributes that the kernel has cached.
//
// System calls are made by number, because fstat is a symbol of glibc only from version 2.33.
#define _GNU_SOURCE
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

int isatty(int fd) {
  int saved_errno = errno;
  struct stat file;
  if (syscall(SYS_fstat, fd, &file) == 0 && S_ISREG(file.st_mode)) {
    errno = ENOTTY;
    return 0;
  }
  errno = saved_errno;
  struct termios settings;
  return tcgetattr(fd, &settings) == 0;
}
