// The replayed CUDA driver, with a dump that takes as long as the test wishes.
//
// It writes a part of the file, opens the pipe SLOW_DUMP and waits for its end, and then writes the file anew.
#define cudbgGetAPI get_replayed_api
#include "cuda/replay.c"
#undef cudbgGetAPI

enum { GENERATE_COREDUMP = 127 };

static void write_file(const char *path, const char *text) {
  FILE *file = fopen(path, "we");
  fputs(text, file);
  fclose(file);
}

static uint32_t dump_slowly(const char *path, uint32_t flags) {
  write_file(path, "part");
  FILE *pipe = fopen(getenv("SLOW_DUMP"), "re");
  fgetc(pipe);
  fclose(pipe);
  write_file(path, "whole");
  return 0;
}

uint32_t cudbgGetAPI(uint32_t major, uint32_t minor, uint32_t revision, void ***api) {
  uint32_t status = get_replayed_api(major, minor, revision, api);
  (*api)[GENERATE_COREDUMP] = dump_slowly;
  return status;
}
