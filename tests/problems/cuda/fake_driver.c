/* A libcuda for two GPUs that is as strict about contexts as the real one. A callback plays the kernel. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { INVALID_VALUE = 1, INVALID_DEVICE = 101, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, INVALID_HANDLE = 400 };
/* Handles have high bits, so that one passed as a C int is noticed. */
#define CONTEXT(device) ((void*)(0x7000000000 + (device)))
#define OFFSET(handle, by) ((void*)((uintptr_t)(handle) + (by)))

static __thread void* contexts[8];
static __thread int depth;
static int allowed_shared;
int parameter_count;
size_t parameter_sizes[16];
void (*kernel)(unsigned* launch, void* stream, void** parameters, int device);

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }
int cuDeviceGet(int* device, int index) { *device = index; return index < 2 ? 0 : INVALID_DEVICE; }
int cuDevicePrimaryCtxRetain(void** context, int device) { *context = CONTEXT(device); return 0; }
int cuCtxGetCurrent(void** context) { *context = contexts[depth]; return 0; }
int cuCtxPushCurrent_v2(void* context) { contexts[++depth] = context; return 0; }
int cuCtxPopCurrent_v2(void** context) { *context = contexts[depth--]; return 0; }
int cuGetErrorString(int code, const char** text) { *text = code == INVALID_VALUE ? "invalid argument" : NULL; return 0; }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
    *value = attribute == 75 ? 9 : 0;
    return attribute == 75 || attribute == 76 ? 0 : INVALID_VALUE;
}

int cuModuleLoadData(void** module, const void* image) {
    *module = OFFSET(contexts[depth], 16);
    allowed_shared = 48 * 1024;
    return !depth ? INVALID_CONTEXT : memcmp(image, "\177ELF", 4) ? INVALID_IMAGE : 0;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
    *function = OFFSET(module, 16);
    return module == OFFSET(contexts[depth], 16) && name[0] ? 0 : INVALID_HANDLE;
}

int cuFuncSetAttribute(void* function, int attribute, int value) {
    if (function != OFFSET(contexts[depth], 32)) return INVALID_HANDLE;
    allowed_shared = value;
    return attribute == 8 && value <= 227 * 1024 ? 0 : INVALID_VALUE;
}

int cuFuncGetParamInfo(void* function, size_t index, size_t* offset, size_t* size) {
    if (function != OFFSET(contexts[depth], 32)) return INVALID_HANDLE;
    if (index >= parameter_count) return INVALID_VALUE;
    *offset = 8 * index, *size = parameter_sizes[index];
    return 0;
}

int cuLaunchKernel(void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void* stream, void** parameters, void** extra) {
    if (!depth) return INVALID_CONTEXT;
    if (function != OFFSET(contexts[depth], 32)) return INVALID_HANDLE;
    if (extra || shared > allowed_shared) return INVALID_VALUE;
    kernel((unsigned[]){gx, gy, gz, bx, by, bz, shared}, stream, parameters, contexts[depth] == CONTEXT(1));
    return 0;
}
