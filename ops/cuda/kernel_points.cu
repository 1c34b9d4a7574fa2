// The sparse half of kernel point convolution. A warp serves one kernel point of one centre: its lanes test 32
// neighbours at once, then turn to the channels for the few that are within reach.
#include "cuda/kernel.cuh"

#define GEOMETRY_PARAMETERS                                                                                      \
  const float *xyz, int64_t points, const float *centers, const int64_t *neighbors, int64_t rows, int64_t width, \
      const float *kernel_points, int64_t size, bool shared
#define KERNEL_POINT(pair)                       \
  KernelPoint{xyz,                               \
              points,                            \
              centers + (pair) / size * 3,       \
              neighbors + (pair) / size * width, \
              width,                             \
              kernel_points + (shared ? (pair) % size : (pair)) * 3}

struct KernelPoint {
  const float* xyz;
  int64_t points;
  const float* center;
  const int64_t* row;
  int64_t width;
  const float* position;

  __device__ bool is_point(int64_t slot) const { return slot < width && uint64_t(row[slot]) < uint64_t(points); }
  __device__ float gap(int64_t point, int axis) const { return xyz[3 * point + axis] - center[axis] - position[axis]; }
  __device__ float squared_distance(int64_t point) const {
    const float x = gap(point, 0), y = gap(point, 1), z = gap(point, 2);
    return x * x + y * y + z * z;
  }

  // The whole warp calls `visit(point, distance)` for each neighbour closer than `extent`, in order.
  template <class Visit> __device__ void for_each_within(float extent, Visit visit) const {
    for (int64_t base = 0; base < width; base += kWarp) {
      const int64_t slot = base + threadIdx.x % kWarp;
      const bool real = is_point(slot);
      const float squared = real ? squared_distance(row[slot]) : 0;
      // A row ends at its first entry that is no point.
      const unsigned ended = __ballot_sync(kWholeWarp, !real), before_end = (ended & (0u - ended)) - 1;
      for (unsigned hits = __ballot_sync(kWholeWarp, squared < extent * extent) & before_end; hits; hits &= hits - 1) {
        const int lane = __ffs(hits) - 1;
        visit(row[base + lane], sqrtf(__shfl_sync(kWholeWarp, squared, lane)));
      }
      if (ended) return;
    }
  }
};

// These two take one warp for each pair of a centre and a kernel point, and for each 32 channels.
KERNEL kernel_sums(GEOMETRY_PARAMETERS, double extent, const float* features, int64_t channels, float* sums) {
  const int64_t padded = ceil_div(channels, kWarp) * kWarp, pair = thread_index() / padded, c = thread_index() % padded;
  if (pair >= rows * size) return;
  const float inverse = 1 / float(extent);
  float sum = 0;
  KERNEL_POINT(pair).for_each_within(extent, [&](int64_t point, float distance) {
    if (c < channels) sum += (1 - distance * inverse) * features[point * channels + c];
  });
  if (c < channels) sums[pair * channels + c] = sum;
}

KERNEL kernel_sums_backward(GEOMETRY_PARAMETERS, double extent, const float* grad_sums, int64_t channels,
                            float* grad_features) {
  const int64_t padded = ceil_div(channels, kWarp) * kWarp, pair = thread_index() / padded, c = thread_index() % padded;
  if (pair >= rows * size) return;
  const float inverse = 1 / float(extent), grad = c < channels ? grad_sums[pair * channels + c] : 0;
  KERNEL_POINT(pair).for_each_within(extent, [&](int64_t point, float distance) {
    if (c < channels) atomicAdd(grad_features + point * channels + c, (1 - distance * inverse) * grad);
  });
}

KERNEL kernel_points_backward(GEOMETRY_PARAMETERS, double extent, const float* features, const float* grad_sums,
                              int64_t channels, float* grad_points) {
  const int64_t pair = thread_index() / kWarp;
  if (pair >= rows * size) return;
  const int lane = threadIdx.x % kWarp;
  const KernelPoint kernel_point = KERNEL_POINT(pair);
  float total[3] = {};
  kernel_point.for_each_within(extent, [&](int64_t point, float distance) {
    float dot = 0;
    for (int64_t c = lane; c < channels; c += kWarp) {
      dot += features[point * channels + c] * grad_sums[pair * channels + c];
    }
    const float pull = distance > 0 ? dot / (distance * float(extent)) : 0;
    for (int axis = 0; axis < 3; ++axis) total[axis] += pull * kernel_point.gap(point, axis);
  });
  for (int axis = 0; axis < 3; ++axis) {
    for (int step = kWarp / 2; step; step /= 2) total[axis] += __shfl_xor_sync(kWholeWarp, total[axis], step);
    if (lane == 0) grad_points[3 * pair + axis] = total[axis];
  }
}

// One thread for each pair.
KERNEL closest_neighbors(GEOMETRY_PARAMETERS, int64_t* closest) {
  const int64_t pair = thread_index();
  if (pair >= rows * size) return;
  const KernelPoint kernel_point = KERNEL_POINT(pair);
  float best = __uint_as_float(0x7f800000u);  // infinity
  int64_t winner = -1;
  for (int64_t slot = 0; kernel_point.is_point(slot); ++slot) {
    const float squared = kernel_point.squared_distance(kernel_point.row[slot]);
    if (squared < best) best = squared, winner = kernel_point.row[slot];
  }
  closest[pair] = winner;
}
