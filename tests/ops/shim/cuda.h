// The part of CUDA that our kernels use, for a C++ compiler. runtime.cpp plays the threads.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>
#include <utility>

#define __global__ __attribute__((used))
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another

struct Dim3 {
  unsigned x, y, z;
};
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
// Waits for the whole warp, and returns what each of its 32 lanes gave.
const uint64_t* exchange_in_warp(unsigned mask, uint64_t value);

inline void __syncwarp(unsigned mask = ~0u) { exchange_in_warp(mask, 0); }

template <class To, class From> To same_bits(From from) {
  To to{};
  memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
  return to;
}

template <class T> T __shfl_sync(unsigned mask, T value, int lane) {
  return same_bits<T>(exchange_in_warp(mask, same_bits<uint64_t>(value))[lane & 31]);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ bits);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned step) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane + step < 32 ? lane + step : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const uint64_t* votes = exchange_in_warp(mask, vote != 0);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}

// Threads switch only at barriers and warp operations, so plain updates are atomic.
template <class T> T atomicAdd(T* at, T value) { return std::exchange(*at, *at + value); }
template <class T> T atomicMin(T* at, T value) { return std::exchange(*at, value < *at ? value : *at); }
template <class T> T atomicMax(T* at, T value) { return std::exchange(*at, value > *at ? value : *at); }
template <class T> T atomicCAS(T* at, T expected, T value) { return std::exchange(*at, *at == expected ? value : *at); }

inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }

// What the runtime knows of a parameter. A pointer is described by its elements.
struct Parameter {
  char kind;  // 'b'ool, 'i'nteger or 'f'loat
  char size;
  bool pointer, written;
};

template <class P> constexpr Parameter describe() {
  using Element = std::remove_pointer_t<P>;
  const char kind = std::is_same_v<const Element, const bool> ? 'b' : std::is_floating_point_v<Element> ? 'f' : 'i';
  return {kind, sizeof(Element), std::is_pointer_v<P>, std::is_pointer_v<P> && !std::is_const_v<Element>};
}

struct Kernel {
  const char* name;
  const Parameter* parameters;
  int count;
  void (*call)(void** arguments);
};

template <auto Function, class... P, size_t... I>
Kernel describe_kernel(const char* name, void (*)(P...), std::index_sequence<I...>) {
  static constexpr Parameter parameters[] = {describe<P>()...};
  return {name, parameters, sizeof...(P), [](void** arguments) { Function(*static_cast<P*>(arguments[I])...); }};
}

template <auto Function, class... P> Kernel describe_kernel(const char* name, void (*function)(P...)) {
  return describe_kernel<Function>(name, function, std::index_sequence_for<P...>());
}

#define SHIM_KERNEL(name) describe_kernel<name>(#name, name)

extern const Kernel kernels[];  // ends with one that has no name
