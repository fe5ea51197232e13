/* A stand-in for libnvidia-ml: four cards, of which the second may not be opened, and one MIG slice. */
#include <stdio.h>
#include <string.h>

enum { SUCCESS = 0, UNINITIALIZED = 1, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6 };
typedef struct { const char *uuid; unsigned use; unsigned long long gib; } Device;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned long long total, free, used; } Memory;

static Device devices[] = {
    {"GPU-aa11", 10, 8}, {"GPU-0000", 0, 0}, {"GPU-bb22", 20, 16}, {"GPU-bb33", 30, 40}, {"MIG-cc44", 0, 5}};
static int started;

int nvmlInit_v2(void) { started++; return SUCCESS; }
int nvmlShutdown(void) { started--; return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = started ? 4 : 0; return started ? SUCCESS : UNINITIALIZED; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **device) {
    *device = &devices[index];
    return index == 1 ? NO_PERMISSION : SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Device **device) {
    for (*device = devices; *device < devices + 5; ++*device)
        if (!strcmp(uuid, (*device)->uuid)) return SUCCESS;
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(Device *device, char *uuid, unsigned length) {
    snprintf(uuid, length, "%s", device->uuid);
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(Device *device, Utilization *rates) {
    *rates = (Utilization){device->use, 99};
    return device->uuid[0] == 'M' ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Device *device, Memory *memory) {
    *memory = (Memory){80ULL << 30, (80 - device->gib) << 30, device->gib << 30};
    return SUCCESS;
}
