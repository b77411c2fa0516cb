// The host of the conformance suite's `transform`. Its argument names the compiled kernel.
#include "stand_in.h"
#include "start.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  enum { count = 64 };
  int output[count], bias = 7;
  char command[200], *rest;
  snprintf(command, sizeof command, "%s transform 64 32 int:64=100 int:64 int=%d", argv[1], bias);
  if (start_level_zero() || standInRun(command, (const char **)&rest)) // @host-before
    return 2;
  rest = strstr(rest, "arg1:") + strlen("arg1:");
  printf("output:%s", rest);
  for (int i = 0; i < count; i++)
    output[i] = strtol(rest, &rest, 10);

  int wrong = 0; // @host-after
  for (int i = 0; i < count; i++)
    wrong += output[i] != (100 + i + bias) * (i % 2 == 0 ? 2 : -1);
  return wrong != 0;
}
