// Preloaded, it shows the file that STAND_IN_KFD names in place of /dev/kfd. STAND_IN_DENIED takes the right to open it.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The standard library tries `statx` on a null path, which the header tells the compiler never happens.
static const char *moved(const char *volatile path) {
  return path && strcmp(path, "/dev/kfd") == 0 ? getenv("STAND_IN_KFD") : path;
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *facts) {
  return syscall(SYS_statx, folder, moved(path), flags, mask, facts);
}

int access(const char *path, int mode) {
  if (moved(path) != path && getenv("STAND_IN_DENIED"))
    return errno = EACCES, -1;
  return faccessat(AT_FDCWD, moved(path), mode, 0);
}
