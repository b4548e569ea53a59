// Stands in for libcufile.so.0 in tests, reading through host memory. It is stricter than the real library: a read fails
// unless its memory has been registered, and memory that is still registered when the process ends is reported.
//
//   no-gds          the driver does not open      refuse-file   files cannot be registered
//   refuse-memory   memory cannot be registered, and reads do without
#define _GNU_SOURCE

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#include "script.h"

typedef struct { int error, cuda_error; } status;
typedef struct { int type; union { int fd; void *other; } handle; const void *operations; } description;

enum { PAGE = 4096, HANDLE_BASE = 1000, MAX_BUFFERS = 256 };
enum { BAD_MAPPING_SIZE = 5016, BAD_MAPPING_RANGE = 5017, BAD_VALUE = 5022, ALREADY_REGISTERED = 5023, NOT_REGISTERED = 5024 };

// The registered memory. A free place has a base of NULL.
static struct buffer { const void *base; size_t bytes; } buffers[MAX_BUFFERS];
static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;

static struct buffer *find_buffer(const void *base) {
  for (int i = 0; i < MAX_BUFFERS; i++) {
    if (buffers[i].base == base) return &buffers[i];
  }
  return NULL;
}

__attribute__((destructor)) static void report_registered_memory(void) {
  for (int i = 0; i < MAX_BUFFERS; i++) {
    if (buffers[i].base != NULL) fputs("cuFile stand-in: memory was never deregistered\n", stderr);
  }
}

status cuFileDriverOpen(void) { return (status){scripted("no-gds") ? 5001 : 0, -1}; }

status cuFileHandleRegister(void **handle, const description *file) {
  *handle = (void *)(intptr_t)(HANDLE_BASE + file->handle.fd);
  bool usable = file->type == 1 && file->operations == NULL && (fcntl(file->handle.fd, F_GETFL) & O_DIRECT) != 0;
  return (status){usable && !scripted("refuse-file") ? 0 : 5008, -1};
}

void cuFileHandleDeregister(void *handle) { (void)handle; }

status cuFileBufRegister(const void *memory, size_t bytes, int flags) {
  if (memory == NULL || bytes == 0 || flags != 0) return (status){BAD_VALUE, -1};
  pthread_mutex_lock(&buffers_lock);
  struct buffer *place = scripted("refuse-memory") ? NULL : find_buffer(NULL);
  int error = find_buffer(memory) != NULL ? ALREADY_REGISTERED : place == NULL ? BAD_MAPPING_SIZE : 0;
  if (error == 0) *place = (struct buffer){memory, bytes};
  pthread_mutex_unlock(&buffers_lock);
  return (status){error, -1};
}

status cuFileBufDeregister(const void *memory) {
  pthread_mutex_lock(&buffers_lock);
  struct buffer *buffer = find_buffer(memory);
  if (buffer != NULL) buffer->base = NULL;
  pthread_mutex_unlock(&buffers_lock);
  return (status){buffer == NULL ? NOT_REGISTERED : 0, -1};
}

static int check_registered(const void *memory, size_t bytes) {
  pthread_mutex_lock(&buffers_lock);
  struct buffer *buffer = find_buffer(memory);
  int error = buffer == NULL ? NOT_REGISTERED : bytes > buffer->bytes ? BAD_MAPPING_RANGE : 0;
  pthread_mutex_unlock(&buffers_lock);
  return error;
}

ssize_t cuFileRead(void *handle, void *memory, size_t bytes, off_t file_offset, off_t memory_offset) {
  int error = scripted("refuse-memory") ? 0 : check_registered(memory, (size_t)memory_offset + bytes);
  if (error != 0) return -error;
  size_t rounded = (bytes + PAGE - 1) / PAGE * PAGE;
  void *bounce = aligned_alloc(PAGE, rounded);
  ssize_t count = pread((int)(intptr_t)handle - HANDLE_BASE, bounce, rounded, file_offset);
  count = count > (ssize_t)bytes ? (ssize_t)bytes : count;
  if (count > 0) memcpy((char *)memory + memory_offset, bounce, (size_t)count);
  free(bounce);
  return count;
}
