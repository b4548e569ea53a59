#define _GNU_SOURCE
#include "arguments.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// The options of `balefs run` that take no value, apart from those that start with "--no-". The Makefile takes
// MOUNT_SWITCHES from MountOption.java, and RunCommandTest compares the rest with the command's own.
static const char *const SWITCHES[] = {MOUNT_SWITCHES "--fast-python", "--follow-links", "--quiet", "--verbose"};

// Whether the word is the option, with or without "=value".
static bool is_option(const char *word, const char *name) {
  return strcspn(word, "=") == strlen(name) && strncmp(word, name, strlen(name)) == 0;
}

static bool is_switch(const char *word) {
  for (size_t i = 0; i < sizeof SWITCHES / sizeof *SWITCHES; i++) {
    if (is_option(word, SWITCHES[i])) return true;
  }
  return strncmp(word, "--no-", strlen("--no-")) == 0;
}

static char *real_path(char *path) {
  char *real = realpath(path, NULL);
  return real != NULL ? real : path;
}

static bool is_directory(const char *path) {
  struct stat found;
  return stat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

static bool is_executable(const char *path) {
  struct stat found;
  return stat(path, &found) == 0 && S_ISREG(found.st_mode) && (found.st_mode & 0111) != 0;
}

static bool is_program(const char *word) {
  if (strchr(word, '/') != NULL) return is_executable(word);
  for (const char *rest = getenv("PATH"); rest != NULL && *rest != '\0'; rest += strspn(rest, ":")) {
    char path[PATH_MAX];
    int length = (int)strcspn(rest, ":");
    snprintf(path, sizeof path, "%.*s/%s", length, rest, word);
    if (is_executable(path)) return true;
    rest += length;
  }
  return false;
}

static char **new_list(size_t length) {
  char **list = calloc(length + 1, sizeof *list);
  if (list == NULL) err(1, "cannot start the command");
  return list;
}

bool parse_run_arguments(char **words, struct run_arguments *parsed) {
  size_t total = 0, plain_count = 0, writable_count = 0, option_count = 0;
  while (words[total] != NULL) total++;
  *parsed = (struct run_arguments){.roots = new_list(total), .options = new_list(2 * total)};
  char **plain = new_list(total), **writable = new_list(total);

  while (*words != NULL && strcmp(*words, "--") != 0) {
    char *word = *words++;
    if (word[0] != '-' || word[1] == '\0') {
      plain[plain_count++] = word;
    } else if (word[1] != '-' || is_option(word, "--help")) {
      return false;
    } else if (is_switch(word)) {
      parsed->options[option_count++] = word;
    } else {
      char *value = strchr(word, '=') != NULL ? strchr(word, '=') + 1 : *words++;
      if (value == NULL) return false;
      if (is_option(word, "--fallback") && strcasecmp(value, "raw") == 0) parsed->may_run_raw = true;
      if (is_option(word, "--experiment")) parsed->may_run_raw = true;
      if (is_option(word, "--writable-source")) value = writable[writable_count++] = real_path(value);
      parsed->options[option_count++] = word;
      parsed->options[option_count++] = value;
    }
  }

  // The first plain word is "run".
  char **sources = plain + 1;
  size_t source_count = plain_count - 1;
  if (*words == NULL) {
    if (source_count < 2) return false;
    source_count = 1;
    parsed->command = sources + 1;
  } else if (source_count + writable_count == 0) {
    if (words[1] == NULL) return false;
    source_count = 1;
    sources = words + 1;
    parsed->command = words + 2;
  } else if (source_count > 1 && !is_directory(sources[1]) && is_program(sources[1])) {
    // The command has begun before the separator, as in SOURCE PROGRAM -- ARGUMENTS.
    while (*++words != NULL) plain[plain_count++] = *words;
    source_count = 1;
    parsed->command = sources + 1;
  } else {
    parsed->command = words + 1;
  }
  for (size_t i = 0; i < source_count; i++) parsed->roots[i] = real_path(sources[i]);
  memcpy(parsed->roots + source_count, writable, writable_count * sizeof *writable);
  return parsed->command[0] != NULL;
}
