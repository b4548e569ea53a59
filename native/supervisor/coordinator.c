// A child of the coordinator, the mounter, takes the daemon's messages (see job.c), and makes the namespaces and the mounts.
// The coordinator keeps what the mounter passes on, and repeats it to every rank, however late the rank comes.
//
// A rank sends:   J + fd     I am joining, with my standard error if open     E status   my command has ended
// and is sent:    J          you have joined                                  F, V, X    as from the daemon
//                 N + fd     the user namespace, then the mount namespace     Q status   the daemon has ended without an X
// After a rank's E, the coordinator closes the connection: at once, or for the last rank when the daemon has ended.
#define _GNU_SOURCE
#include "coordinator.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "link.h"
#include "namespace.h"
#include "supervise.h"

enum { MAX_RANKS = 1024, MAX_SETUP_MESSAGES = 16, GATHER_MICROS = 100000, KILLED_STATUS = 128 + SIGKILL };

// The descriptors that the coordinator keeps free for its own use. Each rank takes two of the others.
enum { SPARE_DESCRIPTORS = 32 };

// The places in `watched`. The ranks follow these, oldest first.
enum { LISTENER, MOUNTER, LOG, FIRST_RANK };

static struct pollfd watched[FIRST_RANK + MAX_RANKS];
static struct pollfd *const ranks = watched + FIRST_RANK;

// What else is known of each of the `ranks`.
static struct {
  bool has_joined;
  int log;  // the rank's standard error, or -1
} states[MAX_RANKS];
static int rank_count;

static struct message setup[MAX_SETUP_MESSAGES];
static int setup_count;

// The first status of a rank that was not 0.
static int job_status;

struct ucred peer_of(int socket) {
  struct ucred peer = {.uid = (uid_t)-1};
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
  return peer;
}

static bool is_readable(int fd) { return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1; }

static bool is_full(void) {
  return rank_count == MAX_RANKS || 2 * (rank_count + 1) + SPARE_DESCRIPTORS > sysconf(_SC_OPEN_MAX);
}

static void admit_ranks(void) {
  while (is_readable(watched[LISTENER].fd)) {
    int rank = accept4(watched[LISTENER].fd, NULL, NULL, SOCK_CLOEXEC);
    if (rank < 0) return;
    if (peer_of(rank).uid != geteuid() || is_full()) {
      close(rank);
      continue;
    }
    states[rank_count].has_joined = false;
    states[rank_count].log = -1;
    ranks[rank_count++] = (struct pollfd){.fd = rank, .events = POLLIN};
  }
}

// A launcher may bind each rank to a core, and the daemon would then have only the first rank's. So it gets the cores of
// all the ranks that come within a moment. Taking every core instead could take those of other jobs.
static void gather_cores(void) {
  cpu_set_t all, one;
  if (sched_getaffinity(0, sizeof all, &all) != 0 || CPU_COUNT(&all) == sysconf(_SC_NPROCESSORS_ONLN)) return;
  usleep(GATHER_MICROS);
  admit_ranks();
  for (int i = 0; i < rank_count; i++) {
    if (sched_getaffinity(peer_of(ranks[i].fd).pid, sizeof one, &one) == 0) CPU_OR(&all, &all, &one);
  }
  sched_setaffinity(0, sizeof all, &all);
}

// Exits with 1 if a mount has failed. The namespace and its mounts go with this process, and another mounter takes over.
static _Noreturn void run_mounter(int daemon_socket, int coordinator) {
  for (;;) {
    struct message message = receive(daemon_socket);
    if (message.kind == 0) _exit(0);
    if (message.kind == 'M') {
      message = mount_for_daemon(daemon_socket, message);
      if (message.kind == 0) _exit(1);
      transmit(coordinator, 'N', "", open("/proc/self/ns/user", O_RDONLY));
      transmit(coordinator, 'N', "", open("/proc/self/ns/mnt", O_RDONLY));
    }
    forward(coordinator, message);
    if (message.kind == 'X') _exit(0);
  }
}

static pid_t start_mounter(int daemon_socket) {
  int link[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) != 0) return -1;
  pid_t mounter = fork();
  if (mounter == 0) {
    // Only descriptors that are marked close-on-exec count as this program's own.
    fcntl(link[1], F_SETFD, 0);
    close_own_descriptors(daemon_socket);
    run_mounter(daemon_socket, link[1]);
  }
  close(link[1]);
  watched[MOUNTER].fd = link[0];
  return mounter;
}

static void stop_watching(int place) {
  close(watched[place].fd);
  watched[place].fd = -1;
}

// Copies some of the daemon's output to the oldest rank's standard error.
static void copy_log(void) {
  char text[4096];
  ssize_t length = read(watched[LOG].fd, text, sizeof text);
  if (length <= 0) stop_watching(LOG);
  for (int i = 0; length > 0 && i < rank_count; i++) {
    if (write(states[i].log, text, (size_t)length) > 0) return;
  }
}

static void copy_rest_of_log(void) {
  while (watched[LOG].fd >= 0 && is_readable(watched[LOG].fd)) copy_log();
}

// Returns once the supervisor has ended. The supervisor is the last process to hold the log, apart from stuck helpers.
static int await_supervisor(pid_t supervisor) {
  int status = NOT_STARTED << 8;
  while (supervisor > 0 && waitpid(supervisor, &status, watched[LOG].fd < 0 ? 0 : WNOHANG) == 0) {
    if (poll(&watched[LOG], 1, 100) == 1) copy_log();
  }
  copy_rest_of_log();
  return shell_status(status);
}

// Returns false if the rank has left.
static bool hear_rank(int i) {
  struct message message = receive(ranks[i].fd);
  if (message.kind == 'J') {
    states[i].has_joined = true;
    states[i].log = message.fd;
    transmit(ranks[i].fd, 'J', "", -1);
    for (int next = 0; next < setup_count; next++) forward(ranks[i].fd, setup[next]);
  } else if (job_status == 0) {
    job_status = message.kind == 'E' ? atoi(message.words[0]) : KILLED_STATUS;
  }
  discard(message);
  return message.kind == 'J';
}

static void dismiss_rank(int i) {
  close(ranks[i].fd);
  close(states[i].log);
  rank_count--;
  memmove(ranks + i, ranks + i + 1, (size_t)(rank_count - i) * sizeof *ranks);
  memmove(states + i, states + i + 1, (size_t)(rank_count - i) * sizeof *states);
}

// Returns false once the last rank has left. That rank stays connected, to be given the daemon's last words.
static bool hear_ranks(void) {
  for (int i = rank_count - 1; i >= 0; i--) {
    if (ranks[i].revents == 0 || hear_rank(i)) continue;
    admit_ranks();
    if (rank_count == 1) return false;
    dismiss_rank(i);
  }
  return true;
}

// Returns false if the daemon has ended without starting the job.
static bool hear_mounter(pid_t *mounter, int daemon_socket) {
  struct message message = receive(watched[MOUNTER].fd);
  if (message.kind != 0 && setup_count < MAX_SETUP_MESSAGES) {
    setup[setup_count++] = message;
    for (int i = 0; i < rank_count; i++) {
      if (states[i].has_joined) forward(ranks[i].fd, message);
    }
    return true;
  }
  int status = 0;
  stop_watching(MOUNTER);
  waitpid(*mounter, &status, 0);
  // After a failed mount the daemon tries a private mount point, or the raw path.
  *mounter = status == 0 ? -1 : start_mounter(daemon_socket);
  return *mounter > 0 || (setup_count > 0 && setup[setup_count - 1].kind == 'X');
}

// Tells every rank that no job will start. A rank that has not been greeted yet tries again with a new coordinator.
static _Noreturn void give_up(pid_t supervisor, int daemon_socket) {
  stop_watching(LISTENER);
  close(daemon_socket);
  int status = await_supervisor(supervisor);
  for (int i = 0; i < rank_count; i++) transmit_number(ranks[i].fd, 'Q', status, -1);
  _exit(0);
}

// A launcher waits until a rank's output and its other descriptors have been closed, so the daemon must hold none of them.
static void leave_first_rank(char **options) {
  int log[2];
  setsid();
  for (int number = 1; number < NSIG; number++) signal(number, number == SIGCHLD ? SIG_DFL : SIG_IGN);
  close_inherited_descriptors(options);
  if (pipe2(log, O_CLOEXEC) != 0) err(1, "cannot make a pipe");
  watched[LOG].fd = set_aside(log[0]);
  int writer = set_aside(log[1]), nothing = set_aside(open("/dev/null", O_RDWR));
  dup2(nothing, STDIN_FILENO);
  dup2(writer, STDOUT_FILENO);
  dup2(writer, STDERR_FILENO);
  close(writer);
  close(nothing);
}

static _Noreturn void coordinate(int listener, char **command, char **options) {
  close_own_descriptors(listener);
  for (int place = 0; place < FIRST_RANK; place++) watched[place] = (struct pollfd){.fd = -1, .events = POLLIN};
  watched[LISTENER].fd = listener;
  leave_first_rank(options);
  gather_cores();
  int daemon_socket;
  pid_t supervisor = start_supervisor(command, false, &daemon_socket);
  dup2(STDIN_FILENO, STDOUT_FILENO);
  dup2(STDIN_FILENO, STDERR_FILENO);
  pid_t mounter = supervisor < 0 ? -1 : start_mounter(daemon_socket);
  if (chdir("/") != 0) warn("cannot leave the working directory");

  // The ranks that are waiting are heard first in each round, so that an error has a rank's standard error to go to.
  admit_ranks();
  for (bool can_start = mounter > 0; poll(watched, (nfds_t)(FIRST_RANK + rank_count), -1) >= 0 && hear_ranks();) {
    if (watched[LOG].revents != 0) copy_log();
    if (watched[MOUNTER].revents != 0) can_start = hear_mounter(&mounter, daemon_socket) && can_start;
    if (!can_start) give_up(supervisor, daemon_socket);
    admit_ranks();
  }
  stop_watching(LISTENER);
  if (mounter > 0) kill(mounter, SIGKILL);
  transmit_number(daemon_socket, 'E', job_status, -1);
  close(daemon_socket);
  await_supervisor(supervisor);
  _exit(0);
}

bool start_coordinator(int listener, char **command, char **options) {
  // The coordinator is a grandchild, so that the first rank's command does not inherit it when that rank runs raw.
  int status = 1;
  pid_t child = fork();
  if (child == 0) {
    pid_t coordinator = fork();
    if (coordinator == 0) coordinate(listener, command, options);
    _exit(coordinator < 0);
  }
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}
