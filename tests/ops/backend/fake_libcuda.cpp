// Stands in for libcuda.so.1: it prints the calls that reach it through the real cuda.bindings.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

namespace {

constexpr int kInvalidValue = 1;

int init(unsigned) { return 0; }
int device_get(int* device, int ordinal) { return *device = 100 + ordinal, 0; }
int retain(uintptr_t* context, int device) { return *context = 1000 + device, 0; }
int push(uintptr_t context) { return printf("push %lu\n", context), 0; }
int pop(uintptr_t*) { return printf("pop\n"), fflush(stdout); }
int load(uintptr_t* module, const char* image) { return *module = 7, printf("load %.3s\n", image + 1), 0; }
int find(uintptr_t* function, uintptr_t module, const char* name) {
  return *function = 8, printf("find %lu %s\n", module, name), 0;
}

int launch(uintptr_t function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
           unsigned threads_y, unsigned threads_z, unsigned shared, uintptr_t stream, void** values, void** extra) {
  if (threads > 1024 || shared || extra || blocks_y * blocks_z * threads_y * threads_z != 1) return kInvalidValue;
  printf("launch %lu <<<%u, %u>>> on %lu: %g %ld %g %d\n", function, blocks, threads, stream,
         **static_cast<float**>(values[0]), *static_cast<int64_t*>(values[1]), *static_cast<double*>(values[2]),
         *static_cast<bool*>(values[3]));
  return 0;
}

}  // namespace

extern "C" int cuGetProcAddress_v2(const char* name, void** function, int, uint64_t, int*) {
  const struct {
    const char* name;
    void* function;
  } known[] = {{"cuInit", (void*)init},
               {"cuDeviceGet", (void*)device_get},
               {"cuDevicePrimaryCtxRetain", (void*)retain},
               {"cuCtxPushCurrent", (void*)push},
               {"cuCtxPopCurrent", (void*)pop},
               {"cuModuleLoadData", (void*)load},
               {"cuModuleGetFunction", (void*)find},
               {"cuLaunchKernel", (void*)launch}};
  *function = nullptr;
  for (const auto& entry : known) {
    if (!strcmp(entry.name, name)) *function = entry.function;
  }
  return 0;
}
