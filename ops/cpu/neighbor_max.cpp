// The maximum over each centre's neighbours.
#include <algorithm>

#include "cpu/bind.h"
#include "cpu/neighbor_table.h"

namespace {

void neighbor_max(const In<float, 2>& features, const In<int64_t, 2>& neighbors, const Out<float, 2>& maxima,
                  const Out<int32_t, 2>& winners, int threads) {
  const NeighborTable table(neighbors, features.shape(0));
  const int64_t rows = neighbors.shape(0), channels = features.shape(1);
#pragma omp parallel for num_threads(threads) schedule(dynamic, 64) if (rows > 64)
  for (int64_t row = 0; row < rows; ++row) {
    float* best = maxima.data() + row * channels;
    int32_t* winner = winners.data() + row * channels;
    std::fill_n(best, channels, 0.f);
    std::fill_n(winner, channels, -1);
    table.for_each(row, [&](int32_t point) {
      const float* next = features.data() + point * channels;
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        const bool wins = (winner[c] < 0) | (next[c] > best[c]);
        winner[c] = wins ? point : winner[c];
        best[c] = wins ? next[c] : best[c];
      }
    });
  }
}

}  // namespace

KERNELS(m) { def_kernel(m, "neighbor_max", neighbor_max); }
