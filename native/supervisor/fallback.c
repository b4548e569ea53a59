#define _GNU_SOURCE
#include "fallback.h"

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The options of `balefs run` that take no value. The Makefile takes MOUNT_SWITCHES from MountOption.java, and
// RunCommandTest compares the rest with the command's own.
static const char *const SWITCHES[] = {MOUNT_SWITCHES "--fast-python", "--no-namespace", "--verbose"};

static bool is_switch(const char *word) {
  for (size_t i = 0; i < sizeof SWITCHES / sizeof *SWITCHES; i++) {
    if (strcmp(word, SWITCHES[i]) == 0) return true;
  }
  return false;
}

// Whether the word is the option, with or without "=value".
static bool is_option(const char *word, const char *name) {
  return strcspn(word, "=") == strlen(name) && strncmp(word, name, strlen(name)) == 0;
}

static char *replace_placeholders(char *word, const char *root) {
  for (char *found, *rest = word; (found = strstr(rest, "{}")) != NULL;) {
    int before = (int)(found - word);
    if (asprintf(&word, "%.*s%s%s", before, word, root, found + 2) < 0) err(1, "cannot start the command");
    rest = word + before + strlen(root);
  }
  return word;
}

char **fallback_from_arguments(char **arguments) {
  size_t total = 0, count = 0;
  while (arguments[total] != NULL) total++;
  // This receives the words that are not options: "run", the source, and the command.
  char **words = calloc(total + 1, sizeof *words);
  if (words == NULL) err(1, "cannot start the command");

  bool raw = false, experiment = false, options_ended = false;
  for (char *word; (word = *arguments++) != NULL;) {
    if (options_ended || word[0] != '-' || word[1] == '\0') {
      words[count++] = word;
    } else if (strcmp(word, "--") == 0) {
      options_ended = true;
    } else if (word[1] != '-' || is_option(word, "--help")) {
      return NULL;
    } else if (!is_switch(word)) {
      const char *value = strchr(word, '=') != NULL ? strchr(word, '=') + 1 : *arguments++;
      if (value == NULL) return NULL;
      if (is_option(word, "--fallback")) raw = strcasecmp(value, "raw") == 0;
      experiment |= is_option(word, "--experiment");
    }
  }
  if (!(raw || experiment) || count < 3) return NULL;

  char *root = realpath(words[1], NULL);
  if (root == NULL) root = words[1];
  if (asprintf(&words[1], "BALEFS_ROOT=%s", root) < 0) err(1, "cannot start the command");
  for (size_t i = 2; i < count; i++) words[i] = replace_placeholders(words[i], root);
  return words + 1;
}
