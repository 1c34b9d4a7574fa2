// What every kernel file includes.
#pragma once

#include "common/portable.h"

#define KERNEL extern "C" __global__ void

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

PORTABLE int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

struct Range {
  int64_t begin, end;
};

// Rows `offsets[i]` to `offsets[i + 1]`, kept inside `rows`: on this device nobody has checked the offsets.
PORTABLE Range range_of(const int64_t* offsets, int64_t i, int64_t rows) {
  const int64_t begin = clamp<int64_t>(offsets[i], 0, rows);
  return {begin, clamp(offsets[i + 1], begin, rows)};
}
