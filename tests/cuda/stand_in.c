// Stands in for a CUDA program while its GPU is replayed.
//   stand_in STATUS OUTPUT   loads the driver, waits for the recording's end, and ends as the program did
//   stand_in                 looks like a program that has started the driver, and runs until its input ends
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (argc == 3) {
    // Driver 580 does this when it is started.
    *(uint32_t *)dlsym(driver, "cudbgIpcFlag") = 0;
    open(getenv("REPLAY_BEGIN"), O_WRONLY);
    open(getenv("REPLAY_END"), O_RDONLY);
    fputs(argv[2], stdout);
    return atoi(argv[1]);
  }
  *(uint32_t *)dlsym(driver, "cudbgAttachHandlerAvailable") = 1;
  do {
    puts("ready");
    fflush(stdout);
  } while (getchar() != EOF);
  // A detach has to leave the driver as it was.
  return *(uint32_t *)dlsym(driver, "cudbgIpcFlag");
}
