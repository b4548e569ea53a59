// Stands in for libcufile.so.0 in tests, reading through host memory.
//
//   no-gds   the driver does not open      refuse-file   files cannot be registered
#define _GNU_SOURCE

#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

#include "script.h"

typedef struct { int error, cuda_error; } status;
typedef struct { int type; union { int fd; void *other; } handle; const void *operations; } description;

enum { PAGE = 4096, HANDLE_BASE = 1000 };

status cuFileDriverOpen(void) { return (status){scripted("no-gds") ? 5001 : 0, -1}; }

status cuFileHandleRegister(void **handle, const description *file) {
  *handle = (void *)(intptr_t)(HANDLE_BASE + file->handle.fd);
  bool usable = file->type == 1 && file->operations == NULL && (fcntl(file->handle.fd, F_GETFL) & O_DIRECT) != 0;
  return (status){usable && !scripted("refuse-file") ? 0 : 5008, -1};
}

void cuFileHandleDeregister(void *handle) { (void)handle; }

ssize_t cuFileRead(void *handle, void *memory, size_t bytes, off_t file_offset, off_t memory_offset) {
  size_t rounded = (bytes + PAGE - 1) / PAGE * PAGE;
  void *bounce = aligned_alloc(PAGE, rounded);
  ssize_t count = pread((int)(intptr_t)handle - HANDLE_BASE, bounce, rounded, file_offset);
  count = count > (ssize_t)bytes ? (ssize_t)bytes : count;
  if (count > 0) memcpy((char *)memory + memory_offset, bounce, (size_t)count);
  free(bounce);
  return count;
}
