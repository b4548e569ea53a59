// `balefs run`: starts the supervisor aside, and the user's command as its own child, in a mount namespace of its own
// where it can. The daemon stays outside, where it sees every file's true owner.
//
// The daemon sends:  F command      run this if I end without a word      M path, flags, options   mount in a namespace
//                    X command      run this now                          V NAME=VALUE             set this for the job
// and is told:       C pid, fd      the connection, then N fd, the namespace; or D reason, if there is none
//                    E status       the job has ended
// A command's words start with the NAME=VALUE to add to its environment, or an empty one.
#define _GNU_SOURCE
#include "job.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "fallback.h"
#include "link.h"
#include "namespace.h"
#include "relay.h"
#include "rlimits.h"
#include "supervise.h"

enum { CLEANUP_SECONDS = 30 };

// The runner must be able to wait for its children, and must outlive a warning that cannot be written. The job gets the
// original dispositions back.
static struct {
  int signal;
  sighandler_t handler;
} dispositions[] = {{SIGCHLD, SIG_DFL}, {SIGPIPE, SIG_IGN}, {SIGXFSZ, SIG_IGN}};

static int daemon_socket;
static sigset_t original_mask;

// Installs the dispositions in the table, and leaves the previous ones there.
static void swap_dispositions(void) {
  for (size_t i = 0; i < sizeof dispositions / sizeof *dispositions; i++) {
    dispositions[i].handler = signal(dispositions[i].signal, dispositions[i].handler);
  }
}

static _Noreturn void become(char **words) {
  if (words[0][0] != '\0') putenv(words[0]);
  restore_limits();
  swap_dispositions();
  sigprocmask(SIG_SETMASK, &original_mask, NULL);
  execvp(words[1], words + 1);
  int status = errno == ENOENT ? 127 : 126;
  err(status, "cannot run %s", words[1]);
}

// Runs the fallback in place of this process. If there is none, returns the status.
static int fall_back(char **fallback, int status) {
  if (fallback == NULL) return status;
  warnx("warning: running on the raw path, without balefs");
  become(fallback);
}

// Returns only if the command was not started.
static void enter_namespace(char **words) {
  char text[PATH_MAX];
  int connection = -1;
  unsigned long flags = strtoul(words[1], NULL, 10);
  const char *failure = mount_in_namespace(words[0], flags, words[2], &connection);
  if (failure != NULL) {
    transmit(daemon_socket, 'D', failure, -1);
    return;
  }
  snprintf(text, sizeof text, "%d", getpid());
  transmit(daemon_socket, 'C', text, connection);
  transmit(daemon_socket, 'N', "", open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));
  close(connection);
  struct message command = receive(daemon_socket);
  if (command.kind != 'X') return;
  // Until it has asked, the kernel takes the mount's root for root's, whom a user namespace lets nobody write for.
  if ((flags & MS_RDONLY) == 0) stat(words[0], &(struct stat){0});
  // A working directory inside the dataset is still the raw one until it is entered again.
  if (getcwd(text, sizeof text) != NULL && strncmp(text, words[0], strlen(words[0])) == 0 && chdir(text) != 0) {
    warn("cannot enter %s through the mount", text);
  }
  become(command.words);
}

// Acts on an M or an X in a child. Returns its pid once it has become the command, 0 if it could not mount, and -1 if no
// child can be made.
static pid_t start_job(struct message message) {
  int outcome[2];
  char gave_up;
  if (pipe2(outcome, O_CLOEXEC) != 0) err(1, "cannot start the command");
  pid_t parent = getpid(), child = fork();
  if (child < 0) warn("cannot start the command (see ulimit -u and the cgroup's pids.max)");
  if (child == 0) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
    if (message.kind != 'M') become(message.words);
    enter_namespace(message.words);
    _exit(write(outcome[1], "", 1) != 1);
  }
  close(outcome[1]);
  bool failed = read(outcome[0], &gave_up, 1) != 0;
  close(outcome[0]);
  if (failed) waitpid(child, NULL, 0);
  return failed ? 0 : child;
}

// Returns -1 if no process can be made.
static pid_t start_supervisor(char **command) {
  int link[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link) != 0) err(1, "cannot make a socket");
  daemon_socket = set_aside(link[0]);
  int theirs = set_aside(link[1]);
  pid_t supervisor = fork();
  if (supervisor < 0) warn("cannot start the daemon (see ulimit -u and the cgroup's pids.max)");
  if (supervisor == 0) {
    setsid();
    close(daemon_socket);
    dup2(set_aside(open("/dev/null", O_RDONLY)), STDIN_FILENO);
    _exit(supervise(command, theirs));
  }
  close(theirs);
  return supervisor;
}

// Tells the daemon that the job has ended, and waits for it. A daemon that is stuck on a filesystem cannot be killed,
// and must not keep the job's allocation, so the wait is limited.
static void end_daemon(pid_t supervisor, int job_status) {
  char text[16];
  snprintf(text, sizeof text, "%d", job_status);
  transmit(daemon_socket, 'E', text, -1);
  close(daemon_socket);
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  for (time_t deadline = time(NULL) + CLEANUP_SECONDS; waitpid(supervisor, NULL, WNOHANG) == 0 && time(NULL) < deadline;) {
    sigtimedwait(&children, NULL, &(struct timespec){.tv_sec = 1});
  }
}

// Ends this process with the signal that ended the job, so that its parent sees the same wait status.
static void end_by_signal(int number) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, number);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  signal(number, SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &one, NULL);
  raise(number);
}

int run_job(char **command) {
  sigprocmask(SIG_BLOCK, NULL, &original_mask);
  swap_dispositions();
  const char *problem = raise_limits();
  if (problem != NULL) warnx("%s", problem);
  pid_t supervisor = problem == NULL ? start_supervisor(command) : -1, job = 0;
  if (supervisor < 0) return fall_back(fallback_from_arguments(command + 1), 1);

  int status = 0;
  char **fallback = NULL;
  while (job == 0) {
    // Until there is a job, a signal acts on this process as it would on a job that has not yet set its handlers.
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    struct message message = receive(daemon_socket);
    if (message.kind == 'F') {
      fallback = message.words;
    } else if (message.kind == 'V') {
      putenv(message.words[0]);
    } else if (message.kind == 0) {
      waitpid(supervisor, &status, 0);
      if (shell_status(status) != NOT_STARTED) return fall_back(fallback, shell_status(status));
      return fall_back(fallback != NULL ? fallback : fallback_from_arguments(command + 1), 1);
    } else {
      begin_relay(command);
      job = start_job(message);
      if (job > 0) status = relay_until_exit(job);
      end_relay();
    }
  }

  end_daemon(supervisor, job < 0 ? 1 : shell_status(status));
  if (job < 0) return fall_back(fallback, 1);
  if (WIFSIGNALED(status)) end_by_signal(WTERMSIG(status));
  return shell_status(status);
}
