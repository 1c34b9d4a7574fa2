// The baseline for farthest point sampling on a GPU: one block per cloud, every point visited at every step, and a
// reduction through shared memory. The clouds are of equal size, and `distances` starts at infinity.
#include "cuda/kernel.cuh"

constexpr int kThreads = 1024;

KERNEL plain_fps(const float* xyz, int64_t cloud_size, int64_t count, float* distances, int64_t* samples) {
  __shared__ float farthest[kThreads];
  __shared__ int index[kThreads];
  const int size = cloud_size, begin = blockIdx.x * size, self = threadIdx.x;
  int sample = begin;
  for (int step = 0; step < count; ++step) {
    if (self == 0) samples[blockIdx.x * count + step] = sample;
    const float x = xyz[3 * sample], y = xyz[3 * sample + 1], z = xyz[3 * sample + 2];
    float best = -1;
    int best_index = begin;
    for (int i = begin + self; i < begin + size; i += kThreads) {
      const float dx = xyz[3 * i] - x, dy = xyz[3 * i + 1] - y, dz = xyz[3 * i + 2] - z;
      const float distance = lesser(dx * dx + dy * dy + dz * dz, distances[i]);
      distances[i] = distance;
      if (distance > best) best = distance, best_index = i;
    }
    farthest[self] = best, index[self] = best_index;
    __syncthreads();
    for (int half = kThreads / 2; half > 0; half /= 2) {
      const int other = self + half;
      if (self < half &&
          (farthest[other] > farthest[self] || (farthest[other] == farthest[self] && index[other] < index[self]))) {
        farthest[self] = farthest[other], index[self] = index[other];
      }
      __syncthreads();
    }
    sample = index[0];
    __syncthreads();
  }
}
