// Holds the /dev/fuse descriptors of a daemon's mounts and restarts the daemon, so that readers wait instead of failing.
//
// The daemon sends:
//   P id, path         I have made a mount with this id at this path
//   K role, id + fd    keep this descriptor of that mount for my successor (a job's NAMESPACE has no id)
//   R id               that mount has ended; close its descriptors
//   A unused, words    start my successor with these arguments (the first releases read a mount point from `unused`)
//   U path             start my successor with this launcher
//   O + fd             write the log here from now on
//   S                  I am serving; repeated every few seconds
//   Q                  I am about to exit, and have reported any error myself
//
// `balefs restart` replaces the daemon but not this process, so later daemons must keep to this protocol.
#define _GNU_SOURCE
#include "supervise.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "link.h"
#include "mounts.h"
#include "rlimits.h"

// Time is counted in polls of a second, so that a job that was suspended does not look like a daemon that hangs.
enum { SILENT_SECONDS = 120, STOP_SECONDS = 20, HEALTHY_SECONDS = 10, RESTART_STATUS = 75 };

// The status when the launcher or Java is missing, which has been reported already.
enum { NOT_FOUND_STATUS = 127 };

// A daemon that ends by itself takes ten strikes, and one that is killed while it starts takes one.
enum { MAX_STRIKES = 50, STRIKES_FOR_A_FAILURE = 10 };

static int runner, job_namespace = -1;
static char *launcher, *proven_launcher;
static struct message successor;
static bool has_served, has_reported, hung, abandoned;
static volatile sig_atomic_t stopping;

static void request_stop(int signal) { stopping = signal; }

static void notify_systemd(const char *state) {
  const char *path = getenv("NOTIFY_SOCKET");
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (runner >= 0 || path == NULL || strlen(path) >= sizeof address.sun_path) return;
  strcpy(address.sun_path, path);
  if (path[0] == '@') address.sun_path[0] = '\0';
  int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sendto(fd, state, strlen(state), MSG_NOSIGNAL | MSG_DONTWAIT, (struct sockaddr *)&address,
         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
  close(fd);
}

static pid_t start_daemon(char **command, int link, int restarts) {
  pid_t pid = fork();
  if (pid < 0) warn("cannot start the daemon");
  if (pid != 0) return pid;
  dup2(link, SUPERVISOR_FD);
  dup2(runner, RUNNER_FD);
  hand_over_descriptors();
  char number[16];
  snprintf(number, sizeof number, "%d", restarts);
  setenv("BALEFS_RESTARTS", number, 1);
  setenv("BALEFS_SUPERVISED", runner >= 0 ? "run" : "mount", 1);
  command[0] = launcher;  // for a successor, in place of the unused word
  execv(launcher, command);
  err(NOT_FOUND_STATUS, "cannot run %s", launcher);
}

// Returns whether the message says that the daemon is serving.
static bool handle(struct message message) {
  if (message.kind == 'A') {
    discard(successor);
    successor = message;
    return false;
  }
  if (message.kind == 'P') {
    add_mount(atoi(message.words[0]), message.words[1]);
  } else if (message.kind == 'K' && atoi(message.words[0]) == NAMESPACE) {
    close(job_namespace);
    job_namespace = message.fd;
  } else if (message.kind == 'K') {
    keep_descriptor(atoi(message.words[1]), (enum role)atoi(message.words[0]), message.fd);
  } else if (message.kind == 'R') {
    remove_mount(atoi(message.words[0]), job_namespace >= 0 ? LEAVE_ALONE : DETACH);
  } else if (message.kind == 'O') {
    dup2(message.fd, STDOUT_FILENO);
    dup2(message.fd, STDERR_FILENO);
    close(message.fd);
  } else if (message.kind == 'U') {
    launcher = strdup(message.words[0]);
  } else if (message.kind == 'Q') {
    has_reported = true;
  }
  discard(message);
  return message.kind == 'S';
}

static bool job_is_over(void) { return has_event(runner, POLLHUP); }

// Whether a process's main thread has begun to exit (PF_EXITING in the ninth field of its stat file).
static bool is_exiting(pid_t process) {
  enum { PF_EXITING = 4 };
  char path[32], line[1024] = "";
  unsigned flags = 0;
  snprintf(path, sizeof path, "/proc/%d/stat", process);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  const char *after_name = file >= 0 && read(file, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
  close(file);
  return after_name != NULL && sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 && (flags & PF_EXITING) != 0;
}

// Listens to the daemon until it ends. Returns for how many seconds it served, or -1 if it never did.
static int watch(pid_t daemon, int link) {
  int served = -1, silent = 0, stop_seconds = 0;
  hung = abandoned = false;
  for (bool told = false;;) {
    if (stopping && !told) told = kill(daemon, SIGTERM) == 0;
    int ready = poll(&(struct pollfd){.fd = link, .events = POLLIN}, 1, 1000);
    if (ready > 0) {
      struct message message = receive(link);
      if (message.kind == 0) return served;
      silent = 0;
      if (handle(message) && served < 0) {
        served = 0;
        if (!has_served) close(READY_FD);
        has_served = true;
        proven_launcher = launcher;
        notify_systemd("READY=1");
      }
    } else if (ready == 0) {
      // A thread whose request a stalled FUSE source has taken cannot be killed (request_wait_answer), and keeps its
      // process and all its descriptors in being. The daemon has done its work by then, so a job need not wait for it.
      abandoned = job_is_over() && is_exiting(daemon);
      if (abandoned) return served;
      served += served >= 0;
      stop_seconds += stopping || job_is_over();
      // Before the first mount the daemon may be waiting for the source, and nobody depends on it yet.
      if (has_served && ++silent == SILENT_SECONDS) warnx("the daemon has been silent for %d s; ending it", silent);
      hung = silent >= SILENT_SECONDS;
      if (hung || stop_seconds >= STOP_SECONDS) kill(daemon, SIGKILL);
    }
    notify_systemd("WATCHDOG=1");
  }
}

// Signals what a job left running in its namespace, and returns how many there were. The descriptor that is kept of the
// namespace prevents any other from taking its number.
static int signal_leftovers(int signal) {
  struct stat ours, theirs;
  DIR *processes = fstat(job_namespace, &ours) == 0 ? opendir("/proc") : NULL;
  if (processes == NULL) return 0;
  int count = 0;
  for (struct dirent *entry; (entry = readdir(processes)) != NULL;) {
    char path[sizeof entry->d_name + 8];
    snprintf(path, sizeof path, "%s/ns/mnt", entry->d_name);
    if (atoi(entry->d_name) > 0 && fstatat(dirfd(processes), path, &theirs, 0) == 0 && theirs.st_ino == ours.st_ino &&
        theirs.st_dev == ours.st_dev) {
      count += kill(atoi(entry->d_name), signal) == 0;
    }
  }
  closedir(processes);
  return count;
}

static void end_leftovers(void) {
  for (int waits = 0; waits < 100 && signal_leftovers(waits == 0 ? SIGTERM : waits < 60 ? 0 : SIGKILL) > 0; waits++) {
    usleep(50000);
  }
}

// A scheduler sends its signals to every process of a job, and the job may need the mount while it saves its work. So
// all are ignored, except the three that end a mount that belongs to no job. The daemon inherits the ignored signals;
// bin/balefs deals with those for which the JVM would install a handler anyway.
static void set_up_signals(void) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction before;
    if (sigaction(number, NULL, &before) != 0) continue;
    bool ends_mount = runner < 0 && (number == SIGTERM || number == SIGINT || number == SIGHUP);
    sighandler_t handler = ends_mount && before.sa_handler != SIG_IGN ? request_stop : SIG_IGN;
    sigaction(number, &(struct sigaction){.sa_handler = number == SIGCHLD ? SIG_DFL : handler}, NULL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
}

static bool was_told_to_end(int status) {
  return stopping || status == 0 || status == 128 + SIGTERM || status == 128 + SIGINT || status == 128 + SIGHUP;
}

static bool should_restart(int status) {
  return has_served && !was_told_to_end(status) && !job_is_over() && has_live_mount();
}

int supervise(char **command, int runner_socket) {
  runner = runner_socket;
  launcher = command[0];
  set_up_signals();
  int status = 1;
  for (int restarts = 0, strikes = 0;; restarts++) {
    int link[2], wait_status = 1 << 8, served = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link) != 0) err(1, "cannot make a socket");
    int ours = set_aside(link[0]), theirs = set_aside(link[1]);
    pid_t daemon = start_daemon(restarts == 0 ? command : successor.words, theirs, restarts);
    close(theirs);
    if (restarts == 0) {
      unsetenv("BALEFS_DETACHED");
      if (chdir("/") != 0) warn("cannot leave the working directory");
    }
    if (daemon > 0) {
      served = watch(daemon, ours);
      TEMP_FAILURE_RETRY(waitpid(daemon, &wait_status, abandoned ? WNOHANG : 0));
    }
    close(ours);
    status = shell_status(wait_status);
    if (!should_restart(status)) break;

    bool killed = status == 128 + SIGKILL && !hung;
    bool healthy = served >= HEALTHY_SECONDS || (served >= 0 && (killed || status == RESTART_STATUS));
    strikes = healthy ? 0 : strikes + (killed ? 1 : STRIKES_FOR_A_FAILURE);
    if (!has_every_connection() || strikes >= MAX_STRIKES) {
      warnx("the daemon ended with status %d and cannot get back to serving; unmounting %s", status, describe_mounts());
      break;
    }
    if (status != RESTART_STATUS) warnx("the daemon ended with status %d; starting it again while readers wait", status);
    if (served < 0 && !killed) launcher = proven_launcher;
    if (!healthy && !killed) sleep((unsigned)strikes / STRIKES_FOR_A_FAILURE / 2);
  }
  notify_systemd("STOPPING=1");
  remove_all_mounts(job_namespace >= 0 ? LEAVE_ALONE : runner >= 0 ? DETACH_AND_REMOVE_IF_PRIVATE : DETACH);
  if (job_is_over()) end_leftovers();
  if (has_served || has_reported || was_told_to_end(status) || job_is_over()) return status;
  if (status != NOT_FOUND_STATUS) {
    warnx("the daemon ended with status %d before it was serving. Check %sthe limits on %s.", status,
          getenv("BALEFS_JAVA_OPTS") != NULL ? "BALEFS_JAVA_OPTS, and " : "", describe_limits());
  }
  return NOT_STARTED;
}

pid_t start_supervisor(char **command, bool may_print_help, int *daemon_socket) {
  int link[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link) != 0) err(1, "cannot make a socket");
  *daemon_socket = set_aside(link[0]);
  int theirs = set_aside(link[1]);
  pid_t supervisor = fork();
  if (supervisor < 0) warn("cannot start the daemon (see ulimit -u and the cgroup's pids.max)");
  if (supervisor == 0) {
    setsid();
    close_own_descriptors(theirs);
    // The JVM would take a closed output's number for a file of its own, and the daemon would then replace that file.
    int nothing = set_aside(open("/dev/null", O_RDWR));
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
      if (fd == STDIN_FILENO || fcntl(fd, F_GETFD) < 0) dup2(nothing, fd);
    }
    close(nothing);
    if (!may_print_help) dup2(STDERR_FILENO, STDOUT_FILENO);
    _exit(supervise(command, theirs));
  }
  close(theirs);
  return supervisor;
}
