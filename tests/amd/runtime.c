// Stands in for libhsa-runtime64 in the program: it announces itself, keeps a copy of each code object, and calls the
// function on which a debugger has its breakpoint whenever the list of them changes. See stand_in/src/loader.rs.

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int card;

__attribute__((noinline)) static void list_changes(void) { __asm__ volatile(""); }

static int receive(void *bytes, size_t size) { return size == 0 || recv(card, bytes, size, MSG_WAITALL) == (ssize_t)size; }

static void answer(uint64_t word) { send(card, &word, sizeof word, MSG_NOSIGNAL); }

static void *load(void *unused) {
  uint64_t size, go;
  while (receive(&size, sizeof size)) {
    list_changes();
    void *copy = malloc(size);
    receive(copy, size);
    answer((uint64_t)copy);
    receive(&go, sizeof go);
    list_changes();
    answer(0);
  }
  return unused;
}

__attribute__((constructor)) static void start(void) {
  struct sockaddr_un address = {AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", getenv("STAND_IN_FOLDER"));
  card = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(card, (struct sockaddr *)&address, sizeof address) != 0) {
    perror("the stand-in card");
    _exit(99);
  }
  uint64_t go;
  answer(getpid());
  answer((uint64_t)list_changes);
  receive(&go, sizeof go);
  pthread_t thread;
  pthread_create(&thread, NULL, load, NULL);
}
