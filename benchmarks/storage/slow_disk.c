/* Preloaded, this makes each open, opendir and stat under $SLOW_FOLDER wait 5 ms, as on a
 * cluster's disk. Calls on a descriptor are left alone, since a network disk's client caches those.
 * The real headers are left out, as their declarations differ between C libraries. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void wait_for(const char *path) {
    static const char *folder;
    if (!folder) folder = getenv("SLOW_FOLDER");
    if (folder && path && !strncmp(path, folder, strlen(folder))) {
        struct timespec left = {0, 5000000};
        while (nanosleep(&left, &left)) {}
    }
}

/* Each of these takes at most five arguments, all of which fit a register. */
#define SLOW(name, path)                                       \
    long name(long a, long b, long c, long d, long e) {        \
        static long (*real)(long, long, long, long, long);     \
        if (!real) real = dlsym(RTLD_NEXT, #name);             \
        wait_for((const char *)path);                          \
        return real(a, b, c, d, e);                            \
    }

SLOW(open, a)
SLOW(open64, a)
SLOW(__open_2, a)
SLOW(__open64_2, a)
SLOW(openat, b)
SLOW(openat64, b)
SLOW(fopen, a)
SLOW(fopen64, a)
SLOW(opendir, a)
SLOW(access, a)
SLOW(stat, a)
SLOW(stat64, a)
SLOW(lstat, a)
SLOW(lstat64, a)
SLOW(fstatat, b)
SLOW(fstatat64, b)
SLOW(statx, b)
SLOW(__xstat, b)
SLOW(__xstat64, b)
SLOW(__lxstat, b)
SLOW(__lxstat64, b)
