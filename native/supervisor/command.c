#define _GNU_SOURCE
#include "command.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rlimits.h"

// The runner must be able to wait for its children, and must outlive a warning that cannot be written. The job gets the
// original dispositions back.
static struct {
  int signal;
  sighandler_t handler;
} dispositions[] = {{SIGCHLD, SIG_DFL}, {SIGPIPE, SIG_IGN}, {SIGXFSZ, SIG_IGN}};

static sigset_t original_mask;

// Installs the dispositions in the table, and leaves the previous ones there.
static void swap_dispositions(void) {
  for (size_t i = 0; i < sizeof dispositions / sizeof *dispositions; i++) {
    dispositions[i].handler = signal(dispositions[i].signal, dispositions[i].handler);
  }
}

void save_signal_state(void) {
  sigprocmask(SIG_BLOCK, NULL, &original_mask);
  swap_dispositions();
}

void restore_signal_mask(void) { sigprocmask(SIG_SETMASK, &original_mask, NULL); }

// If the text starts with a root's placeholder, returns that root and moves the text past the placeholder.
static const char *take_placeholder(const char **text, char **roots) {
  for (int i = 0; **text == '{' && roots[i] != NULL; i++) {
    char placeholder[32] = "{}";
    if (i > 0) snprintf(placeholder, sizeof placeholder, "{root%d}", i + 1);
    if (strncmp(*text, placeholder, strlen(placeholder)) == 0) {
      *text += strlen(placeholder);
      return roots[i];
    }
  }
  return NULL;
}

static char *replace_placeholders(const char *word, char **roots) {
  char *replaced;
  size_t length;
  FILE *out = open_memstream(&replaced, &length);
  if (out == NULL) err(1, "cannot start the command");
  while (*word != '\0') {
    const char *root = take_placeholder(&word, roots);
    if (root != NULL) {
      fputs(root, out);
    } else {
      fputc(*word++, out);
    }
  }
  if (fclose(out) != 0) err(1, "cannot start the command");
  return replaced;
}

_Noreturn void become(char **roots, char **command) {
  for (int i = 0; roots[i] != NULL; i++) {
    char name[32] = "BALEFS_ROOT";
    if (i > 0) snprintf(name, sizeof name, "BALEFS_ROOT_%d", i + 1);
    setenv(name, roots[i], 1);
  }
  for (char **word = command; *word != NULL; word++) *word = replace_placeholders(*word, roots);
  restore_limits();
  swap_dispositions();
  restore_signal_mask();
  execvp(command[0], command);
  int status = errno == ENOENT ? 127 : 126;
  err(status, "cannot run %s", command[0]);
}
