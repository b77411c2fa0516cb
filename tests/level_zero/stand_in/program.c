// Starts Level Zero and runs each argument as a command. For the argument "wait" it reads a line instead.
#include "stand_in.h"
#include "start.h"
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
  int has_started = 0;
  for (int index = 1; index < count; index++) {
    const char *output;
    if (strcmp(arguments[index], "wait") == 0) {
      puts("waiting");
      fflush(stdout);
      getchar();
      continue;
    }
    if (!has_started++ && start_level_zero() != 0)
      return 2;
    int status = standInRun(arguments[index], &output);
    fputs(output, stdout); // @host-after
    fflush(stdout);
    if (status != 0)
      return 1;
  }
  return 0;
}
