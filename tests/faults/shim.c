/* Preloaded into a process under test, to fail its disk or move its clock, and nobody else's.
 *
 * FAULT_CONTROL names a file of two 64-bit integers: the kind of disk fault, and the clock's offset in
 * seconds. Disk faults hit regular files under FAULT_FOLDER. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { HEALTHY, FULL, FSYNC_FAILS };
static volatile struct { int64_t disk, offset; } *control;
static const char *folder;
static int (*real_clock)(clockid_t, struct timespec *);

__attribute__((constructor)) static void attach(void) {
    const char *path = getenv("FAULT_CONTROL");
    int descriptor = path ? open(path, O_RDONLY) : -1;
    folder = getenv("FAULT_FOLDER");
    if (descriptor < 0) return;
    control = mmap(NULL, sizeof *control, PROT_READ, MAP_SHARED, descriptor, 0);
    close(descriptor);
}

static int fails(int fault, int descriptor) {
    char link[64], path[4096] = {0};
    struct stat status;
    if (!control || control->disk != fault || fstat(descriptor, &status) || !S_ISREG(status.st_mode)) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) < 0 || strncmp(path, folder, strlen(folder))) return 0;
    errno = fault == FULL ? ENOSPC : EIO;
    return 1;
}

ssize_t write(int descriptor, const void *data, size_t size) {
    return fails(FULL, descriptor) ? -1 : syscall(SYS_write, descriptor, data, size);
}

ssize_t pwrite(int descriptor, const void *data, size_t size, off_t at) {
    return fails(FULL, descriptor) ? -1 : syscall(SYS_pwrite64, descriptor, data, size, at);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t at) {
    return pwrite(descriptor, data, size, at);
}

int fsync(int descriptor) { return fails(FSYNC_FAILS, descriptor) ? -1 : syscall(SYS_fsync, descriptor); }

int fdatasync(int descriptor) { return fails(FSYNC_FAILS, descriptor) ? -1 : syscall(SYS_fdatasync, descriptor); }

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!real_clock) real_clock = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real_clock(clock, time);
    if (control && clock == CLOCK_REALTIME) time->tv_sec += control->offset;
    return result;
}
