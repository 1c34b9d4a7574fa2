// The maximum over each centre's neighbours, one thread per centre and channel.
#include "cuda/kernel.cuh"

KERNEL neighbor_max(const float* features, int64_t points, int64_t channels, const int64_t* neighbors, int64_t rows,
                    int64_t width, float* maxima, int32_t* winners) {
  if (thread_index() >= rows * channels) return;
  const int64_t* row = neighbors + thread_index() / channels * width;
  float best = 0;
  int32_t winner = -1;
  for (int64_t i = 0; i < width && uint64_t(row[i]) < uint64_t(points); ++i) {
    const float value = features[row[i] * channels + thread_index() % channels];
    if (winner < 0 || value > best) best = value, winner = row[i];
  }
  maxima[thread_index()] = best;
  winners[thread_index()] = winner;
}
