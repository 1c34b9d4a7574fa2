// Serves kernel launches from standard input. Each tensor is copied into an allocation of exactly its size, so
// AddressSanitizer sees any step outside it.
//
// A block's threads are fibers. Each runs alone as far as it can, up to the next barrier or warp operation, in an order
// that keeps changing. That is the most skew a GPU could show, so a missing barrier gives a wrong result.
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#include "cuda.h"

Dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr int kMostThreads = 1024, kMostParameters = 64, kStackBytes = 64 << 10;

enum State { kAtBarrier, kInWarpOperation, kDone };

struct Fiber {
  void* place[5];  // for __builtin_setjmp: swapcontext makes a system call on every switch
  State state;
  bool started;
} fibers[kMostThreads], scheduler;

const Kernel* kernel;
void* arguments[kMostParameters];
uint64_t offered[32], exchanged[32];

[[noreturn]] void fail(const char* message, int number = 0) {
  fprintf(stderr, message, number);
  _exit(1);
}

__attribute__((noinline)) void jump(Fiber& to) { __builtin_longjmp(to.place, 1); }

__attribute__((noinline)) void switch_fiber(Fiber& from, Fiber& to) {
  if (!__builtin_setjmp(from.place)) jump(to);
}

void pause_in(State state) {
  fibers[threadIdx.x].state = state;
  switch_fiber(fibers[threadIdx.x], scheduler);
}

void thread_main() {
  for (;;) {
    kernel->call(arguments);
    pause_in(kDone);
  }
}

__attribute__((noinline)) void start(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(kStackBytes), 0, kStackBytes};
  makecontext(&context, thread_main, 0);
  fiber.started = true;
  if (!__builtin_setjmp(scheduler.place)) setcontext(&context);
}

// Until every lane is at a barrier or done. Returns whether any is at a barrier.
bool run_warp(unsigned first, unsigned lanes, bool fresh) {
  for (;; fresh = false) {
    unsigned in_state[3] = {};
    const bool backwards = lrand48() & 1;
    for (unsigned i = 0; i < lanes; ++i) {
      threadIdx.x = first + (backwards ? lanes - 1 - i : i);
      Fiber& fiber = fibers[threadIdx.x];
      if (!fiber.started) start(fiber);
      else if (fresh || fiber.state != kDone) switch_fiber(scheduler, fiber);
      ++in_state[fiber.state];
    }
    if (!in_state[kInWarpOperation]) return in_state[kAtBarrier];
    if (in_state[kInWarpOperation] != 32) fail("Only %d lanes reached a warp operation.", in_state[kInWarpOperation]);
    memcpy(exchanged, offered, sizeof offered);
  }
}

void run_block() {
  const unsigned warps = (blockDim.x + 31) / 32;
  for (bool fresh = true, waiting = true; waiting; fresh = false) {
    waiting = false;
    const bool backwards = lrand48() & 1;
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned first = 32 * (backwards ? warps - 1 - i : i);
      waiting |= run_warp(first, blockDim.x - first < 32 ? blockDim.x - first : 32, fresh);
    }
  }
}

void receive(void* to, size_t bytes) {
  if (fread(to, 1, bytes, stdin) != bytes) _exit(0);
}

void serve_launch() {
  struct {
    char name[64];
    int64_t blocks, threads, count;
  } launch;
  receive(&launch, sizeof launch);
  for (kernel = kernels; kernel->name && strcmp(kernel->name, launch.name);) ++kernel;
  if (!kernel->name) fail("The file has no kernel of that name.");
  if (launch.count != kernel->count) fail("The kernel takes %d arguments.", kernel->count);
  if (launch.threads < 1 || launch.threads > kMostThreads) fail("A block cannot have %d threads.", launch.threads);

  void* buffers[kMostParameters];
  int64_t sizes[kMostParameters];
  for (int i = 0; i < kernel->count; ++i) {
    struct {
      char kind, size;
      bool pointer;
      int64_t bytes;
    } given;
    receive(&given, sizeof given);
    const Parameter& wanted = kernel->parameters[i];
    if (given.kind != wanted.kind || given.size != wanted.size || given.pointer != wanted.pointer) {
      fail("Argument %d, counting from 0, has the wrong type.", i);
    }
    buffers[i] = given.bytes ? malloc(given.bytes) : nullptr;
    receive(buffers[i], sizes[i] = given.bytes);
    arguments[i] = given.pointer ? &buffers[i] : buffers[i];
  }

  alarm(120);
  srand48(launch.blocks);
  gridDim = {unsigned(launch.blocks), 1, 1}, blockDim = {unsigned(launch.threads), 1, 1};
  for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) run_block();  // last first: nothing may rely on their order
  alarm(0);

  for (int i = 0; i < kernel->count; ++i) {
    putchar(kernel->parameters[i].written);
    if (kernel->parameters[i].written) fwrite(buffers[i], 1, sizes[i], stdout);
    free(buffers[i]);
  }
  fflush(stdout);
}

}  // namespace

void __syncthreads() { pause_in(kAtBarrier); }

const uint64_t* exchange_in_warp(unsigned mask, uint64_t value) {
  if (mask != ~0u) fail("The shim has only whole-warp operations.");
  offered[threadIdx.x % 32] = value;
  pause_in(kInWarpOperation);
  return exchanged;
}

extern "C" const char* __asan_default_options() { return "detect_leaks=0:detect_stack_use_after_return=0"; }

int main() {
  for (;;) serve_launch();
}
