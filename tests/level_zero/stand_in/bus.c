// Preloaded, it shows the folder that STAND_IN_BUS names in place of the machine's PCI bus.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *moved(const char *path, char *room) {
  static const char bus[] = "/sys/bus/pci/devices";
  if (strncmp(path, bus, strlen(bus)) != 0)
    return path;
  snprintf(room, PATH_MAX, "%s%s", getenv("STAND_IN_BUS"), path + strlen(bus));
  return room;
}

DIR *opendir(const char *path) {
  char room[PATH_MAX];
  return ((DIR * (*)(const char *)) dlsym(RTLD_NEXT, "opendir"))(moved(path, room));
}

int open64(const char *path, int flags, ...) {
  char room[PATH_MAX];
  va_list rest;
  va_start(rest, flags);
  mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return openat64(AT_FDCWD, moved(path, room), flags, mode);
}
