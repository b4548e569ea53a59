// `balefs run`: starts the supervisor aside, and the user's command as its own child, in a mount namespace of its own
// where it can. The daemon stays outside, where it sees every file's true owner. A rank of a parallel job talks to the
// coordinator of its node's ranks in place of the daemon (coordinator.c).
//
// The daemon sends:  F launch       run this if I end without a word      M path, flags, options   mount in a namespace
//                    X launch       run this now                          V NAME=VALUE             set this for the job
// and is told:       C pid, fd      the connection, then N fd, the namespace; or D reason, if there is none
//                    E status       the job has ended
// A launch is the paths at which the job finds its sources, then an empty word, and then the command.
#define _GNU_SOURCE
#include "job.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "arguments.h"
#include "command.h"
#include "link.h"
#include "namespace.h"
#include "ranks.h"
#include "relay.h"
#include "rlimits.h"
#include "supervise.h"

enum { CLEANUP_SECONDS = 30 };

// `roots` is NULL if there is nothing to run.
struct launch {
  char **roots, **command;
};

static struct run_arguments arguments;
static int daemon_socket;
static bool shares_daemon;

// The user namespace and the mount namespace that the coordinator has sent.
static int namespaces[2], namespace_count;

// Ranks may have different commands, and the daemon knows only the first rank's.
static struct launch launch_in(struct message message) {
  char **separator = message.words;
  while (**separator != '\0') separator++;
  *separator = NULL;
  return (struct launch){message.words, shares_daemon ? arguments.command : separator + 1};
}

// Runs the fallback in place of this process. If there is none, returns the status.
static int fall_back(struct launch fallback, int status) {
  if (fallback.roots == NULL) return status;
  warnx("warning: running on the raw path, without balefs");
  become(fallback.roots, fallback.command);
}

// Acts on an M or an X. Returns only if the command was not started.
static void launch_job(struct message message) {
  bool has_mounted = message.kind == 'M';
  if (has_mounted) message = mount_for_daemon(daemon_socket, message);
  if (message.kind != 'X') return;
  const char *problem = namespace_count == 0 ? NULL : join_namespaces(namespaces[0], namespaces[1]);
  if (problem != NULL) {
    warnx("this rank cannot share the job's mounts: %s. Start one balefs run on each node, or use --no-namespace.", problem);
    return;
  }
  struct launch launch = launch_in(message);
  if (has_mounted) enter_working_directory_again(launch.roots);
  become(launch.roots, launch.command);
}

// Starts the job in a child. Returns the child's pid once it has become the command, 0 if the daemon has been told that
// mounting failed, and -1 if the job cannot be started.
static pid_t start_job(struct message message) {
  int outcome[2];
  char gave_up;
  if (pipe2(outcome, O_CLOEXEC) != 0) err(1, "cannot start the command");
  pid_t parent = getpid(), child = fork();
  if (child < 0) warn("cannot start the command (see ulimit -u and the cgroup's pids.max)");
  if (child == 0) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
    launch_job(message);
    _exit(write(outcome[1], "", 1) != 1);
  }
  close(outcome[1]);
  bool failed = read(outcome[0], &gave_up, 1) != 0;
  close(outcome[0]);
  if (!failed) return child;
  waitpid(child, NULL, 0);
  return shares_daemon ? -1 : 0;
}

// Tells the daemon that the job has ended, and waits for it. A daemon that is stuck on a filesystem cannot be killed,
// and must not keep the job's allocation, so the wait is limited.
static void end_daemon(pid_t supervisor, int job_status) {
  transmit_number(daemon_socket, 'E', job_status, -1);
  if (shares_daemon) {
    poll(&(struct pollfd){.fd = daemon_socket}, 1, CLEANUP_SECONDS * 1000);
    return;
  }
  close(daemon_socket);
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  for (time_t deadline = time(NULL) + CLEANUP_SECONDS; waitpid(supervisor, NULL, WNOHANG) == 0 && time(NULL) < deadline;) {
    sigtimedwait(&children, NULL, &(struct timespec){.tv_sec = 1});
  }
}

// The exit status of a daemon that has ended without starting the job. `last` is a Q, or the end of the messages.
static int daemon_status(struct message last, pid_t supervisor) {
  if (shares_daemon) return last.kind == 'Q' ? atoi(last.words[0]) : NOT_STARTED;
  int status = 0;
  waitpid(supervisor, &status, 0);
  return shell_status(status);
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
  save_signal_state();
  bool understood = parse_run_arguments(command + 1, &arguments);
  struct launch fallback = {0}, fallback_without_daemon = {0};
  if (understood && arguments.may_run_raw) fallback_without_daemon = (struct launch){arguments.roots, arguments.command};
  const char *problem = raise_limits();
  if (problem != NULL) {
    warnx("%s", problem);
    return fall_back(fallback_without_daemon, 1);
  }
  shares_daemon = understood && (daemon_socket = join_ranks(command, &arguments)) >= 0;
  pid_t supervisor = shares_daemon ? 0 : start_supervisor(command, !understood, &daemon_socket), job = 0;
  if (supervisor < 0) return fall_back(fallback_without_daemon, 1);

  int status = 0;
  while (job == 0) {
    // Until there is a job, a signal acts on this process as it would on a job that has not yet set its handlers.
    restore_signal_mask();
    struct message message = receive(daemon_socket);
    if (message.kind == 'F') {
      fallback = launch_in(message);
    } else if (message.kind == 'V') {
      putenv(message.words[0]);
    } else if (message.kind == 'N') {
      namespaces[namespace_count++] = message.fd;
    } else if (message.kind == 0 || message.kind == 'Q') {
      status = daemon_status(message, supervisor);
      if (status != NOT_STARTED) return fall_back(fallback, status);
      return fall_back(fallback.roots != NULL ? fallback : fallback_without_daemon, 1);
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
