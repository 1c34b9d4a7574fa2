// What lets one header compile for the CPU and under NVRTC, which has no standard library.
#pragma once

#ifdef __CUDACC_RTC__
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
#define PORTABLE __device__ inline
#else
#include <math.h>
#include <stdint.h>
#define PORTABLE inline
#endif

// Unlike fmin and fmax these are one instruction, and they work on vectors too. A NaN in `a` gives `b`.
template <class T> PORTABLE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> PORTABLE T greater(T a, T b) { return a > b ? a : b; }
template <class T> PORTABLE T clamp(T value, T low, T high) { return lesser(greater(value, low), high); }

PORTABLE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The cloud that owns `row`, in [0, clouds) whatever `offsets` holds.
PORTABLE int64_t cloud_of(const int64_t* offsets, int64_t clouds, int64_t row) {
  int64_t low = 0, high = clouds - 1;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (offsets[middle + 1] <= row) low = middle + 1;
    else high = middle;
  }
  return low;
}
