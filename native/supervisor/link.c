#define _GNU_SOURCE
#include "link.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

union control {
  struct cmsghdr header;
  char room[CMSG_SPACE(sizeof(int))];
};

struct message receive(int socket) {
  ssize_t length = TEMP_FAILURE_RETRY(recv(socket, NULL, 0, MSG_PEEK | MSG_TRUNC));
  if (length <= 0) return (struct message){.fd = -1};

  // One block holds the pointers and, after them, the text.
  char **words = calloc((size_t)length + 1, sizeof *words + 1);
  if (words == NULL) err(1, "cannot take a message");
  char *text = (char *)(words + length + 1);
  union control control = {0};
  struct msghdr header = {.msg_iov = &(struct iovec){text, (size_t)length}, .msg_iovlen = 1,
                          .msg_control = &control, .msg_controllen = sizeof control};
  length = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
  struct message message = {text[0], words, -1};
  for (char *word = text + 1; word < text + length; word += strlen(word) + 1) *words++ = word;
  if (control.header.cmsg_type == SCM_RIGHTS) {
    memcpy(&message.fd, CMSG_DATA(&control.header), sizeof(int));
    message.fd = set_aside(message.fd);
  }
  return message;
}

void discard(struct message message) { free(message.words); }

// A peer that has gone is noticed by whoever waits for its answer.
static void send_packet(int socket, char kind, const char *text, size_t length, int fd) {
  struct iovec parts[] = {{&kind, 1}, {(char *)text, length}};
  union control control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
  struct msghdr header = {.msg_iov = parts, .msg_iovlen = 2, .msg_control = &control,
                          .msg_controllen = fd < 0 ? 0 : sizeof control};
  TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL));
}

void transmit(int socket, char kind, const char *word, int fd) { send_packet(socket, kind, word, strlen(word) + 1, fd); }

void transmit_number(int socket, char kind, int number, int fd) {
  char text[16];
  snprintf(text, sizeof text, "%d", number);
  transmit(socket, kind, text, fd);
}

// The words of a message that was received lie one after another.
void forward(int socket, struct message message) {
  size_t length = 0;
  for (char **word = message.words; *word != NULL; word++) length += strlen(*word) + 1;
  send_packet(socket, message.kind, message.words[0], length, message.fd);
}

int set_aside(int fd) {
  int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, RUNNER_FD + 1);
  if (moved < 0) err(1, "cannot open a descriptor");
  close(fd);
  return moved;
}

static bool is_named(int fd, char **words) {
  char ending[32];
  snprintf(ending, sizeof ending, "/fd/%d", fd);
  while (*words != NULL && strstr(*words, ending) == NULL) words++;
  return *words != NULL;
}

static void close_descriptors(bool own, int keep, char **words) {
  DIR *descriptors = opendir("/proc/self/fd");
  if (descriptors == NULL) err(1, "cannot list the open descriptors");
  for (struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
    int fd = atoi(entry->d_name);
    bool is_own = fcntl(fd, F_GETFD) == FD_CLOEXEC;
    if (fd > STDERR_FILENO && fd != dirfd(descriptors) && fd != keep && is_own == own && !is_named(fd, words)) close(fd);
  }
  closedir(descriptors);
}

void close_own_descriptors(int keep) { close_descriptors(true, keep, (char *[]){NULL}); }

void close_inherited_descriptors(char **words) { close_descriptors(false, -1, words); }

bool has_event(int fd, short event) {
  struct pollfd state = {.fd = fd};
  return poll(&state, 1, 0) == 1 && (state.revents & event) != 0;
}

int shell_status(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }
