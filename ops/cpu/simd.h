// Vectors as wide as the instruction set of this build. Arithmetic, comparisons and ?: work lane by lane.
#pragma once

#include <array>
#include <cstring>

#include "common/portable.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

#ifdef __AVX2__
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));  // a comparison gives -1 or 0 in each lane

#ifdef __AVX2__
constexpr Ints kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7};
#else
constexpr Ints kLaneNumbers = {0, 1, 2, 3};
#endif

inline Floats splat(float value) { return value - Floats{}; }
inline Ints splat(int32_t value) { return value - Ints{}; }

// `from` and `to` need no alignment.
template <class T> auto load(const T* from) {
  decltype(splat(*from)) vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class T, class Vector> void store(T* to, Vector vector) { std::memcpy(to, &vector, sizeof vector); }

inline void add_scaled(float* to, const float* from, float factor, int64_t channels) {
  int64_t c = 0;
#pragma GCC unroll 4
  for (; c + kLanes <= channels; c += kLanes) store(to + c, load(to + c) + factor * load(from + c));
  for (; c < channels; ++c) to[c] += factor * from[c];
}

// Bit i is set where lane i of a comparison is true.
inline unsigned lane_bits(Ints mask) {
#if defined(__AVX2__)
  return _mm256_movemask_ps(Floats(mask));
#elif defined(__SSE2__)
  return _mm_movemask_ps(Floats(mask));
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

// Combines all lanes with `op`, and leaves the result in every lane.
template <class Vector, class Op> Vector across_lanes(Vector v, Op op) {
#ifdef __AVX2__
  v = op(v, Vector{v[4], v[5], v[6], v[7], v[0], v[1], v[2], v[3]});
  v = op(v, Vector{v[2], v[3], v[0], v[1], v[6], v[7], v[4], v[5]});
  return op(v, Vector{v[1], v[0], v[3], v[2], v[5], v[4], v[7], v[6]});
#else
  v = op(v, Vector{v[2], v[3], v[0], v[1]});
  return op(v, Vector{v[1], v[0], v[3], v[2]});
#endif
}

template <class Vector> Vector lowest(Vector v) {
  return across_lanes(v, [](Vector a, Vector b) { return lesser(a, b); });
}

template <class Vector> Vector highest(Vector v) {
  return across_lanes(v, [](Vector a, Vector b) { return greater(a, b); });
}

// Writes the lanes named by `bits` side by side. It may overwrite all kLanes slots at `to`.
inline void store_selected(int32_t* to, Ints values, unsigned bits) {
#ifdef __AVX2__
  static constexpr auto kSelected = [] {
    std::array<uint64_t, 256> lanes{};  // a byte per selected lane
    for (int set = 0; set < 256; ++set) {
      for (int lane = 7; lane >= 0; --lane) {
        if (set >> lane & 1) lanes[set] = lanes[set] << 8 | lane;
      }
    }
    return lanes;
  }();
  store(to, _mm256_permutevar8x32_epi32(__m256i(values), _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kSelected[bits]))));
#else
  for (int lane = 0; lane < kLanes; ++lane) {
    *to = values[lane];
    to += bits >> lane & 1;
  }
#endif
}
