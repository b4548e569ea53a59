// The ranks meet at an abstract Unix socket, which leaves nothing behind. Its name is a hash of everything that the ranks
// must agree on. The first rank to bind the name starts the coordinator, and every rank then connects.
#define _GNU_SOURCE
#include "ranks.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "coordinator.h"
#include "link.h"

// A coordinator refuses connections only between its bind and its listen, while its queue is full, and while it ends.
enum { ATTEMPTS = 500, RETRY_MICROS = 10000 };

// A process that has one of these is a rank of Slurm, Open MPI, MPICH or Intel MPI, Cray PALS, Flux or PyTorch.
static char *const RANK_VARIABLES[] = {"SLURM_LOCALID", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                       "PALS_RANKID",   "FLUX_TASK_RANK", "LOCAL_RANK",           NULL};

// These tell one job from another. Slurm ends all the processes of a step together, so each step counts as a job.
static char *const JOB_VARIABLES[] = {"SLURM_JOB_ID", "SLURM_STEP_ID",       "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
                                      "PBS_JOBID",    "LSB_JOBID",           "PALS_APID",      "FLUX_JOB_ID",
                                      "MASTER_PORT",  "TORCHELASTIC_RUN_ID", NULL};

// These change what the daemon does, or what it sets in the job's environment.
static char *const SETTING_VARIABLES[] = {"BALEFS_CACHE_DIR", "BALEFS_PACK_DIR", "BALEFS_DEFAULTS",
                                          "BALEFS_WORKLOAD",  "LD_PRELOAD",      NULL};

static bool is_rank(void) {
  char *const *name = RANK_VARIABLES;
  while (*name != NULL && getenv(*name) == NULL) name++;
  return *name != NULL;
}

// This is the 64-bit FNV-1a hash. The text's final NUL is included, to keep one text from running into the next.
static void add_text(uint64_t *hash, const char *text) {
  do {
    *hash = (*hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
  } while (*text++ != '\0');
}

static void add_words(uint64_t *hash, char **words) {
  while (*words != NULL) add_text(hash, *words++);
}

static void add_variables(uint64_t *hash, char *const *names) {
  for (; *names != NULL; names++) add_text(hash, getenv(*names) != NULL ? getenv(*names) : "");
}

static socklen_t name_socket(struct sockaddr_un *address, const char *launcher, const struct run_arguments *arguments) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);
  add_text(&hash, launcher);
  add_words(&hash, arguments->roots);
  add_words(&hash, arguments->options);
  add_variables(&hash, JOB_VARIABLES);
  add_variables(&hash, SETTING_VARIABLES);
  // Ranks in different containers see different files, and must stay where they are.
  struct stat mounts = {0}, processes = {0};
  stat("/proc/self/ns/mnt", &mounts);
  stat("/proc/self/ns/pid", &processes);
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "balefs-ranks/%u.%u/%ju.%ju/%016" PRIx64,
                        geteuid(), getegid(), (uintmax_t)mounts.st_ino, (uintmax_t)processes.st_ino, hash);
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int new_socket(void) { return set_aside(socket(AF_UNIX, SOCK_SEQPACKET, 0)); }

// Before Linux 5.4, a socket's queue holds 128 connections. If other ranks have filled it, the first rank must not wait,
// because nobody empties the queue until that rank has started the coordinator.
static bool connect_at_once(int socket, const struct sockaddr_un *address, socklen_t length) {
  fcntl(socket, F_SETFL, O_NONBLOCK);
  bool connected = connect(socket, (const struct sockaddr *)address, length) == 0;
  fcntl(socket, F_SETFL, 0);
  return connected;
}

int join_ranks(char **command, const struct run_arguments *arguments) {
  if (!is_rank()) return -1;
  struct sockaddr_un address;
  socklen_t length = name_socket(&address, command[0], arguments);
  // The kernel sends no message at all with a descriptor that is closed.
  int log = fcntl(STDERR_FILENO, F_GETFD) < 0 ? -1 : STDERR_FILENO;
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    int listener = new_socket(), coordinator = new_socket();
    bool is_first = bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, SOMAXCONN) == 0;
    bool connected = connect_at_once(coordinator, &address, length);
    // Any user can take an abstract name, and a socket of another user must not learn or decide anything.
    bool is_foreign = connected && peer_of(coordinator).uid != geteuid();
    // The first rank asks before there is a coordinator, so that even the earliest error has somewhere to go.
    if (connected && !is_foreign) transmit(coordinator, 'J', "", log);
    bool failed = is_foreign || (is_first && !start_coordinator(listener, command, arguments->options));
    close(listener);
    if (!failed && connected && receive(coordinator).kind == 'J') return coordinator;
    close(coordinator);
    if (failed) break;
    usleep(RETRY_MICROS);
  }
  warnx("warning: this rank cannot join the job's other ranks, so it gets a daemon and a namespace of its own");
  return -1;
}
