// A signal may be sent to the runner alone, to its process group, or to every process of the job. Only in the first
// case does the job need the runner to pass it on, but the kernel does not tell a process who else received a signal.
//
// So the runner starts two witnesses: idle processes that report each signal they receive. One stays in the runner's
// process group, and stands for a job in that group. The other has a group of its own, and stands for a job that has
// left the runner's group. The runner holds each signal for a moment, and drops it if the witness reports it too.
#define _GNU_SOURCE
#include "relay.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// How long a scheduler may take to signal the job's processes one after another.
static const int64_t HOLD_NANOS = 250 * 1000 * 1000;

enum place { IN_GROUP, OUTSIDE_GROUP, PLACE_COUNT };

struct report {
  int signal;
  enum place place;
};

static pid_t witnesses[PLACE_COUNT];
static int own_signals, reports[2];

// For each signal number: how many more the runner has received than the witness, and when to act on the difference.
static struct {
  int surplus;
  int64_t due_nanos;
} held[NSIG];

// The signal that asked the runner to stop, such as SIGTSTP after Ctrl-Z, or 0.
static int stop_request;

static int64_t now_nanos(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

// A signal that is sent to balefs by name, as pkill does, does not reach the job. So it must not reach a witness.
static void rename_witness(char **command) {
  static const char name[] = "signal-witness";
  while (command[1] != NULL) command++;
  size_t length = (size_t)(*command + strlen(*command) - program_invocation_name);
  strncpy(program_invocation_name, name, length);
  prctl(PR_SET_NAME, name);
}

// Returns -1 if no process can be made.
static pid_t start_witness(enum place place, const sigset_t *all, char **command) {
  pid_t runner = getpid(), witness = fork();
  if (witness > 0 && place == OUTSIDE_GROUP) setpgid(witness, witness);
  if (witness != 0) return witness;
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != runner) _exit(1);
  rename_witness(command);
  for (;;) {
    struct report report = {sigwaitinfo(all, NULL), place};
    if (report.signal > 0 && write(reports[1], &report, sizeof report) < 0 && errno != EAGAIN) _exit(1);
  }
}

void begin_relay(char **command) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  own_signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
  if (own_signals < 0 || pipe2(reports, O_CLOEXEC | O_NONBLOCK) != 0) err(1, "cannot watch for signals");
  for (enum place place = 0; place < PLACE_COUNT; place++) witnesses[place] = start_witness(place, &all, command);
}

void end_relay(void) {
  for (enum place place = 0; place < PLACE_COUNT; place++) {
    if (witnesses[place] > 0 && kill(witnesses[place], SIGKILL) == 0) waitpid(witnesses[place], NULL, 0);
  }
  close(own_signals);
  close(reports[0]);
  close(reports[1]);
}

static void count(int signal, int change) {
  if (signal == SIGCHLD) return;
  if (held[signal].surplus == 0) held[signal].due_nanos = now_nanos() + HOLD_NANOS;
  held[signal].surplus += change;
}

static void collect_signals(pid_t job) {
  enum place place = getpgid(job) == getpgrp() ? IN_GROUP : OUTSIDE_GROUP;
  for (struct signalfd_siginfo info; read(own_signals, &info, sizeof info) > 0;) {
    int signal = (int)info.ssi_signo;
    if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) stop_request = signal;
    if (signal == SIGCONT) stop_request = 0;
    // Without a witness, at least the terminal's signals are known to have gone to the whole group.
    if (witnesses[place] > 0 || info.ssi_code != SI_KERNEL) count(signal, 1);
  }
  for (struct report report; read(reports[0], &report, sizeof report) > 0;) {
    if (report.place == place) count(report.signal, -1);
  }
}

// Sends the signals that have been held long enough, oldest first. Returns the milliseconds until the next is due, or -1.
static int send_due_signals(pid_t job) {
  for (;;) {
    int oldest = 0;
    for (int signal = 1; signal < NSIG; signal++) {
      if (held[signal].surplus != 0 && (oldest == 0 || held[signal].due_nanos < held[oldest].due_nanos)) oldest = signal;
    }
    if (oldest == 0) return -1;
    int64_t left_nanos = held[oldest].due_nanos - now_nanos();
    if (left_nanos > 0) return (int)(left_nanos / 1000000) + 1;
    for (int i = 0; i < held[oldest].surplus; i++) kill(job, oldest);
    held[oldest].surplus = 0;
  }
}

static bool is_stopped(pid_t job) {
  siginfo_t state = {0};
  return waitid(P_PID, (id_t)job, &state, WSTOPPED | WNOHANG | WNOWAIT) == 0 && state.si_pid == job;
}

// A shell learns that the job has stopped only if the runner stops too. Returns when the runner is continued.
static void stop_runner(void) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, stop_request);
  held[stop_request].surplus = 0;
  raise(stop_request);
  sigprocmask(SIG_UNBLOCK, &one, NULL);
  sigprocmask(SIG_BLOCK, &one, NULL);
  stop_request = 0;
}

int relay_until_exit(pid_t job) {
  for (int status;;) {
    collect_signals(job);
    if (waitpid(job, &status, WNOHANG) == job) return status;
    if (stop_request != 0 && is_stopped(job)) {
      stop_runner();
    } else {
      struct pollfd sources[] = {{.fd = own_signals, .events = POLLIN}, {.fd = reports[0], .events = POLLIN}};
      poll(sources, 2, send_due_signals(job));
    }
  }
}
