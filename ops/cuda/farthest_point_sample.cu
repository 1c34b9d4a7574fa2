// Exact farthest point sampling, one block per cloud. The points arrive sorted along a space-filling curve and are cut
// into one bucket per thread. A thread keeps its bucket's box and farthest point in registers, so a new sample sends
// warps only to the few buckets that it can change.
#include "cuda/kernel.cuh"

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarp;
constexpr float kTaken = -1;  // the distance of a point that can no longer be chosen

// `keys` holds each point's cloud, and gains 48 low bits: the point's place on a Morton curve through [low, high].
KERNEL curve_keys(const float* points, int64_t total, int64_t dims, const float* low, const float* high,
                  int64_t* keys) {
  const int64_t i = thread_index();
  if (i >= total) return;
  const float scale = 65535 / greater(greater(high[0] - low[0], high[1] - low[1]), high[2] - low[2]);
  uint64_t key = uint64_t(keys[i]) << 48;
  for (int axis = 0; axis < 3; ++axis) {
    const uint64_t cell = clamp((points[i * dims + axis] - low[axis]) * scale, 0.0f, 65535.0f);
    for (int bit = 0; bit < 16; ++bit) key |= (cell >> bit & 1) << (3 * bit + axis);
  }
  keys[i] = key;
}

// A distance and an index in one number, which is greater for the farther point and then for the lower index.
using Candidate = uint64_t;
constexpr Candidate kNobody = 0;

PORTABLE Candidate candidate(float distance, int64_t index) {
  return distance < 0 ? kNobody : Candidate(__float_as_uint(distance)) << 32 | ~uint32_t(index);
}
PORTABLE float distance_of(Candidate c) { return __uint_as_float(uint32_t(c >> 32)); }
PORTABLE int64_t index_of(Candidate c) { return ~uint32_t(c); }

// The greatest among each `width` neighbouring lanes, in all of them.
template <class T> PORTABLE T warp_max(T value, int width = kWarp) {
  for (int step = width / 2; step > 0; step /= 2) value = greater(value, __shfl_xor_sync(kWholeWarp, value, step));
  return value;
}

// `points` is [total, dims]. `columns` is [dims, total] and `distances` [total], both in the sorted `order`.
extern "C" __global__ void __launch_bounds__(kThreads)
    farthest_point_sample(const float* points, const float* columns, const int64_t* order, int64_t total, int64_t dims,
                          const int64_t* offsets, int64_t count, float* distances, int64_t* samples) {
  __shared__ Candidate warp_best[2][kWarps];  // two sets in turn, so that a step needs only one barrier
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const Range cloud = range_of(offsets, blockIdx.x, total);
  const int64_t taken = lesser(count, cloud.end - cloud.begin);
  int64_t* out = samples + blockIdx.x * count;
  for (int64_t i = taken + threadIdx.x; i < count; i += kThreads) out[i] = -1;

  // Buckets that follow each other on the curve go to different warps, which then share a step's work.
  const int64_t bucket_size = ceil_div(cloud.end - cloud.begin, kThreads * kWarp) * kWarp;
  const auto bucket_of = [&](int owner) {
    const int64_t begin = cloud.begin + (owner * kWarps + warp) * bucket_size;
    return Range{begin, lesser(begin + bucket_size, cloud.end)};
  };

  const float infinity = __uint_as_float(0x7f800000);
  float low[3] = {infinity, infinity, infinity}, high[3] = {-infinity, -infinity, -infinity};
  const Range own = bucket_of(lane);
  for (int64_t at = own.begin; at < own.end; ++at) {
    for (int axis = 0; axis < 3; ++axis) {
      const float value = columns[axis * total + at];
      low[axis] = lesser(value, low[axis]), high[axis] = greater(value, high[axis]);
    }
  }
  Candidate farthest = kNobody;

  int64_t sample = cloud.begin;
  for (int64_t step = 0; step < taken; ++step) {
    if (threadIdx.x == 0) out[step] = sample;
    const float* point = points + sample * dims;
    float box_distance = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const float gap = greater(greater(low[axis] - point[axis], point[axis] - high[axis]), 0.0f);
      box_distance += gap * gap;
    }
    const bool touched =
        step == 0 ? own.begin < own.end : box_distance < distance_of(farthest) || index_of(farthest) == sample;

    for (unsigned owners = __ballot_sync(kWholeWarp, touched); owners; owners &= owners - 1) {
      const int owner = __ffs(owners) - 1;
      const Range bucket = bucket_of(owner);
      Candidate best = kNobody;
      for (int64_t at = bucket.begin + lane; at < bucket.end; at += kWarp) {
        const float before = step == 0 ? infinity : distances[at];
        float sum = 0;
#pragma unroll 4
        for (int64_t d = 0; d < dims; ++d) {
          const float gap = columns[d * total + at] - point[d];
          sum += gap * gap;
        }
        const float after = order[at] == sample ? kTaken : lesser(sum, before);
        distances[at] = after;
        best = greater(best, candidate(after, order[at]));
      }
      best = warp_max(best);
      if (lane == owner) farthest = best;
    }

    const Candidate in_warp = warp_max(farthest);
    if (lane == 0) warp_best[step % 2][warp] = in_warp;
    __syncthreads();
    sample = lesser(index_of(warp_max(warp_best[step % 2][lane % kWarps], kWarps)), total - 1);
  }
}
