// Stands in for libcuda.so.1, and answers the debugger API from a recording of a real card.
//
// Calls that change the GPU ("moves") must come in the recorded order, with the recorded arguments and breakpoints.
// Reads may come in any order, and get what the card said between the same two moves. Anything else is written to
// REPLAY_COMPLAINTS, which fails the test. engine/devices/cuda/src/live/library.rs describes the format.
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

uint32_t cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId, cudbgDebuggerCapabilities, cudbgIpcFlag,
    cudbgDebuggerInitialized, cudbgAttachHandlerAvailable, cudbgResumeForAttachDetach,
    cudbgReportedDriverInternalErrorCode;
void cudbgApiAttach(void) { cudbgResumeForAttachDetach = 1; }
// The value that driver 580 leaves there.
void cudbgApiDetach(void) { cudbgResumeForAttachDetach = 3; }

enum { INITIALIZE = 0, FINALIZE = 1, SUSPEND = 2, RESUME = 3, READ_REGISTER = 20, ARM = 60, DISARM = 61 };
enum { SET_CALLBACK = 73, ACKNOWLEDGE = 79, NEXT_EVENT = 94, RUN_UNTIL = 96, READ_REGISTERS = 98, CLEAN_UP = 105 };
enum { CALL_DEPTH = 67, RETURN_ADDRESS = 69, WARP_TABLE = 130, STEP = 132, RESOURCES = 141 };
enum { UNKNOWN_ERROR = 1, NO_EVENT = 0x16 };
enum { WORD, IN, OUT };

typedef struct {
  uint32_t kind, stored;
  uint64_t value;
  const uint8_t *bytes;
} Argument;

typedef struct {
  uint32_t entry, status, count;
  Argument arguments[8];
  uint64_t breakpoints;
} Call;

static uint32_t version[3];
static Call *calls;
static size_t total, next_move, epoch;
// A sum of hashes stands for the set of armed addresses.
static uint64_t breakpoints;
static void (*notify)(void *);

static uint64_t with_breakpoint(uint64_t set, uint32_t entry, uint64_t address) {
  uint64_t hash = (address ^ address >> 9) * 0x9e3779b97f4a7c15;
  hash ^= hash >> 29;
  return entry == ARM ? set + hash : entry == DISARM ? set - hash : set;
}

static bool runs(uint32_t entry) { return entry == RESUME || entry == RUN_UNTIL || entry == STEP; }

static bool writes(uint32_t entry) {
  return (entry >= 25 && entry <= 28) || entry == 100 || entry == 102 || entry == 107 || entry == 116 || entry == 119;
}

static bool is_ordered(uint32_t entry) {
  return runs(entry) || writes(entry) || entry == SUSPEND || entry == ACKNOWLEDGE || entry == WARP_TABLE ||
         entry == CLEAN_UP;
}

static bool is_event(const Call *call) {
  return call->entry == NEXT_EVENT && call->status == 0 && call->arguments[1].stored > 0;
}

static bool ends_epoch(const Call *call) { return runs(call->entry) || writes(call->entry) || is_event(call); }

static void load(void) {
  int file = open(getenv("REPLAY_CALLS"), O_RDONLY | O_CLOEXEC);
  size_t size = lseek(file, 0, SEEK_END);
  const uint8_t *at = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0), *end = at + size;
  memcpy(version, at, sizeof version);
  calls = calloc(size / 12, sizeof *calls);
  uint64_t armed = 0;
  for (at += sizeof version; at < end; total++) {
    Call *call = &calls[total];
    memcpy(call, at, 12);
    at += 12;
    for (Argument *argument = call->arguments; argument < call->arguments + call->count; argument++) {
      memcpy(argument, at, 16);
      argument->bytes = at + 16;
      at += 16 + argument->stored;
    }
    call->breakpoints = armed = with_breakpoint(armed, call->entry, call->arguments[1].value);
  }
}

static void find_move(void) {
  while (next_move < total && !is_ordered(calls[next_move].entry) && !is_event(&calls[next_move]))
    next_move++;
}

// Nothing happens on the GPU until the debugger has let the program past the loading of the driver.
static void *begin(void *unused) {
  close(open(getenv("REPLAY_BEGIN"), O_RDONLY | O_CLOEXEC));
  notify(NULL);
  return NULL;
}

// The program ends when no move is left, if it did so in the recording.
static void advance(void) {
  find_move();
  if (next_move < total && is_event(&calls[next_move]))
    notify(NULL);
  else if (next_move == total && getenv("REPLAY_END"))
    close(open(getenv("REPLAY_END"), O_WRONLY | O_CLOEXEC));
}

static bool matches(const Call *call, uint32_t entry, const uint64_t *words) {
  bool same = call->entry == entry;
  for (uint32_t i = 0; same && i < call->count; i++) {
    const Argument *argument = &call->arguments[i];
    const uint8_t *given = (const uint8_t *)words[i];
    same = argument->kind != WORD || argument->value == words[i];
    for (uint64_t at = 0; same && argument->kind == IN && at < argument->value; at++)
      same = given[at] == (at < argument->stored ? argument->bytes[at] : 0);
  }
  return same;
}

static void copy(void *to, const Argument *from, uint64_t offset, uint64_t size) {
  memset(to, 0, size);
  if (offset < from->stored)
    memcpy(to, from->bytes + offset, from->stored - offset < size ? from->stored - offset : size);
}

static uint32_t give(const Call *call, const uint64_t *words) {
  for (uint32_t i = 0; i < call->count; i++)
    if (call->arguments[i].kind == OUT)
      copy((void *)words[i], &call->arguments[i], 0, call->arguments[i].value);
  return call->status;
}

static uint32_t complain(const char *why, uint32_t entry, const uint64_t *words) {
  FILE *file = fopen(getenv("REPLAY_COMPLAINTS"), "ae");
  fprintf(file, "%s: entry %u (%lx, %lx, %lx, %lx, %lx); the next move is call %zu, entry %d\n", why, entry, words[0],
          words[1], words[2], words[3], words[4], next_move, next_move < total ? (int)calls[next_move].entry : -1);
  fclose(file);
  return UNKNOWN_ERROR;
}

static uint32_t move(uint32_t entry, const uint64_t *words) {
  const Call *call = &calls[next_move];
  // A session that is cut off can end inside its last call, which is then not recorded.
  if (next_move == total && entry == RESUME && !getenv("REPLAY_END"))
    return 0;
  if (next_move == total || !matches(call, entry, words))
    return entry == NEXT_EVENT ? NO_EVENT : complain("not the recorded move", entry, words);
  if (runs(entry) && call->breakpoints != breakpoints)
    return complain("not the recorded breakpoints", entry, words);
  next_move++;
  if (ends_epoch(call))
    epoch = next_move;
  advance();
  return give(call, words);
}

static bool holds_register(const Call *call, const uint64_t *words) {
  bool same = call->entry == READ_REGISTERS && call->status == 0;
  for (int i = 0; i < 4; i++)
    same = same && call->arguments[i].value == words[i];
  return same && words[4] - call->arguments[4].value < call->arguments[5].value;
}

static uint32_t look_up(uint32_t entry, const uint64_t *words) {
  // No write changes these.
  if (entry == RESOURCES || entry == CALL_DEPTH || entry == RETURN_ADDRESS)
    for (size_t at = epoch; at > 0 && !runs(calls[at - 1].entry); at--)
      if (matches(&calls[at - 1], entry, words))
        return give(&calls[at - 1], words);
  // Reads mostly come in the recorded order, so the search starts after the last one.
  static size_t last;
  for (size_t start = last < epoch ? epoch : last;; start = epoch) {
    for (last = start; last < total && !ends_epoch(&calls[last]); last++) {
      const Call *call = &calls[last];
      if (matches(call, entry, words))
        return give(call, words);
      if (entry == READ_REGISTER && holds_register(call, words))
        return copy((void *)words[5], &call->arguments[6], 4 * (words[4] - call->arguments[4].value), 4), 0;
    }
    if (start == epoch)
      return last = epoch, complain("not recorded", entry, words);
  }
}

static uint32_t answer(uint32_t entry, const uint64_t *words) {
  switch (entry) {
  case FINALIZE:
    return 0;
  case SET_CALLBACK:
    notify = (void (*)(void *))words[0];
    find_move();
    return pthread_create(&(pthread_t){0}, NULL, begin, NULL);
  case ARM:
  case DISARM:
    breakpoints = with_breakpoint(breakpoints, entry, words[1]);
    return 0;
  default:
    return is_ordered(entry) || entry == NEXT_EVENT ? move(entry, words) : look_up(entry, words);
  }
}

// One function for each entry of the table, numbered by its tens and its units.
#define UNITS(X, tens) \
  X(tens, 0) X(tens, 1) X(tens, 2) X(tens, 3) X(tens, 4) X(tens, 5) X(tens, 6) X(tens, 7) X(tens, 8) X(tens, 9)
#define ENTRIES(X) \
  UNITS(X, 0) UNITS(X, 1) UNITS(X, 2) UNITS(X, 3) UNITS(X, 4) UNITS(X, 5) UNITS(X, 6) UNITS(X, 7) UNITS(X, 8) \
  UNITS(X, 9) UNITS(X, 10) UNITS(X, 11) UNITS(X, 12) UNITS(X, 13) UNITS(X, 14)
#define DEFINE(tens, units) \
  static uint32_t entry_##tens##_##units(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, \
                                         uint64_t g, uint64_t h) { \
    return answer(10 * tens + units, (uint64_t[]){a, b, c, d, e, f, g, h}); \
  }
#define NAME(tens, units) entry_##tens##_##units,
ENTRIES(DEFINE)
static void *table[] = {ENTRIES(NAME)};

uint32_t cudbgGetAPIVersion(uint32_t *major, uint32_t *minor, uint32_t *revision) {
  load();
  *major = version[0], *minor = version[1], *revision = version[2];
  return 0;
}

uint32_t cudbgGetAPI(uint32_t major, uint32_t minor, uint32_t revision, void ***api) {
  *api = table;
  return 0;
}
