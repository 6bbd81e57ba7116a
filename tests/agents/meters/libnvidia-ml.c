/* A stand-in for NVML, with the prototypes of its API reference. Each GPU is a folder of files in ../gpus, beside
 * this library's folder. A missing file is a function that the device does not support. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 6,
       DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15 };
typedef struct device *device; /* its index plus 1 */
static int users;

static const char *path(device gpu, const char *file) {
    static char text[4096];
    Dl_info self;
    dladdr(&users, &self);
    int folder = strrchr(self.dli_fname, '/') - self.dli_fname;
    snprintf(text, sizeof text, "%.*s/../gpus/%d/%s", folder, self.dli_fname, (int)(intptr_t)gpu - 1, file);
    return text;
}
static device at(unsigned index) { return (device)(intptr_t)(index + 1); }
static int has(device gpu, const char *file) { return !access(path(gpu, file), F_OK); }
static int get(device gpu, const char *file, const char *format, void *value) {
    if (!users) return UNINITIALIZED;
    if (has(gpu, "lost")) return GPU_IS_LOST;
    FILE *in = fopen(path(gpu, file), "r");
    if (!in) return NOT_SUPPORTED;
    int read = fscanf(in, format, value);
    fclose(in);
    return read == 1 ? SUCCESS : 999;
}

int nvmlInitWithFlags(unsigned flags) { return has(at(0), "no-driver") ? DRIVER_NOT_LOADED : (users++, SUCCESS); }
int nvmlShutdown(void) { return users ? (users--, SUCCESS) : UNINITIALIZED; }
int nvmlDeviceGetCount_v2(unsigned *count) {
    for (*count = 0; has(at(*count), "uuid");) ++*count;
    return SUCCESS;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *gpu) {
    *gpu = at(index);
    return has(*gpu, "lost") ? GPU_IS_LOST : has(*gpu, "uuid") ? SUCCESS : INVALID_ARGUMENT;
}
int nvmlDeviceGetUUID(device gpu, char *uuid, unsigned size) { return get(gpu, "uuid", "%79s", uuid); }
int nvmlDeviceGetName(device gpu, char *name, unsigned size) { return get(gpu, "name", "%63s", name); }
int nvmlDeviceGetHandleByUUID(const char *uuid, device *gpu) {
    char own[80];
    for (unsigned index = 0; has(*gpu = at(index), "uuid"); index++)
        if (!nvmlDeviceGetUUID(*gpu, own, sizeof own) && !strcmp(own, uuid)) return SUCCESS;
    return NOT_FOUND;
}
int nvmlDeviceGetTotalEnergyConsumption(device gpu, unsigned long long *mj) { return get(gpu, "energy", "%llu", mj); }
int nvmlDeviceGetPowerUsage(device gpu, unsigned *mw) { return get(gpu, "draw", "%u", mw); }
int nvmlDeviceGetPowerManagementLimit(device gpu, unsigned *mw) { return get(gpu, "limit", "%u", mw); }
int nvmlDeviceGetPowerManagementDefaultLimit(device gpu, unsigned *mw) { return get(gpu, "default", "%u", mw); }
int nvmlDeviceGetPowerManagementLimitConstraints(device gpu, unsigned *least, unsigned *most) {
    return get(gpu, "least", "%u", least) ?: get(gpu, "most", "%u", most);
}
int nvmlDeviceGetEnforcedPowerLimit(device gpu, unsigned *mw) {
    unsigned other;
    int status = get(gpu, "limit", "%u", mw);
    if (!status && !get(gpu, "out-of-band", "%u", &other) && other < *mw) *mw = other;
    return status;
}
int nvmlDeviceSetPowerManagementLimit(device gpu, unsigned mw) {
    unsigned least, most;
    int status = nvmlDeviceGetPowerManagementLimitConstraints(gpu, &least, &most);
    if (status) return status;
    if (has(gpu, "not-root")) return NO_PERMISSION;
    if (mw < least || mw > most) return INVALID_ARGUMENT;
    FILE *out = fopen(path(gpu, "limit"), "w");
    fprintf(out, "%u\n", mw);
    fclose(out);
    return SUCCESS;
}
