// Reads the files of a list from several threads, as a file-per-sample data loader does.
//
//   loader ROOT LIST COUNT THREADS
//
// Reads the first COUNT names of LIST and prints the seconds taken, the bytes read, and a checksum that covers which
// file held which bytes.
#define _GNU_SOURCE

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static char **paths;
static size_t count;
static _Atomic size_t next;
static _Atomic uint64_t total_bytes, checksum;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *read_files(void *unused) {
  uint64_t *words = NULL;
  size_t room = 0;
  for (size_t i; (i = next++) < count;) {
    struct stat file;
    int fd = open(paths[i], O_RDONLY);
    if (fd < 0 || fstat(fd, &file) != 0) err(1, "%s", paths[i]);
    size_t size = (size_t)file.st_size, length = size / 8 + 1;
    if (length > room && (words = realloc(words, (room = length) * 8)) == NULL) err(1, "realloc");
    words[length - 1] = 0;
    for (size_t done = 0; done < size;) {
      ssize_t got = read(fd, (char *)words + done, size - done);
      if (got <= 0) err(1, "reading %s", paths[i]);
      done += (size_t)got;
    }
    close(fd);
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t w = 0; w < length; w++) sum_of_sums += sum += words[w];
    checksum += sum_of_sums * (2 * i + 1);
    total_bytes += size;
  }
  free(words);
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 5) errx(2, "usage: loader ROOT LIST COUNT THREADS");
  size_t wanted = strtoul(argv[3], NULL, 10), threads = strtoul(argv[4], NULL, 10), line_room = 0;
  FILE *list = fopen(argv[2], "r");
  pthread_t *readers = calloc(threads, sizeof *readers);
  if (list == NULL || readers == NULL || (paths = calloc(wanted, sizeof *paths)) == NULL) err(1, "%s", argv[2]);
  for (char *line = NULL; count < wanted && getline(&line, &line_room, list) > 0; count++) {
    if (asprintf(&paths[count], "%s/%.*s", argv[1], (int)strcspn(line, "\n"), line) < 0) err(1, "asprintf");
  }
  double start = now();
  for (size_t t = 0; t < threads; t++) {
    if (pthread_create(&readers[t], NULL, read_files, NULL) != 0) errx(1, "cannot start a thread");
  }
  for (size_t t = 0; t < threads; t++) pthread_join(readers[t], NULL);
  printf("%f %" PRIu64 " %" PRIu64 "\n", now() - start, (uint64_t)total_bytes, (uint64_t)checksum);
  return 0;
}
