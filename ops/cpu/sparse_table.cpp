// Keys are sorted, so the neighbours of consecutive outputs lie in order too: a walk finds them, with no hashing.
#include <algorithm>

#include "common/sparse_window.h"
#include "cpu/bind.h"

namespace {

constexpr int64_t kTile = 512;  // outputs for each start of a walk

const SparseWindow& window_of(const In<int64_t, 2>& geometry) {
  return *reinterpret_cast<const SparseWindow*>(geometry.data());
}

void sparse_outputs(const In<int64_t, 1>& keys, const In<int64_t, 2>& geometry, const Out<int64_t, 1>& reached,
                    const Out<int64_t, 1>& count, int) {
  // Nearby inputs reach the same outputs. Remembering recent ones leaves the sort few repeats.
  constexpr int kBits = 12;
  std::vector<int64_t> recent(1 << kBits, -1);
  int64_t* end = reached.data();
  for (size_t i = 0; i < keys.size(); ++i) {
    window_of(geometry).for_outputs(keys(i), [&](int64_t key) {
      *end = key;
      end += std::exchange(recent[key * 0x9E3779B97F4A7C15ull >> (64 - kBits)], key) != key;
    });
  }
  std::sort(reached.data(), end);
  count(0) = std::unique(reached.data(), end) - reached.data();
}

void sparse_neighbors(const In<int64_t, 1>& in_keys, const In<int64_t, 1>& out_keys, const In<int64_t, 2>& geometry,
                      const Out<int32_t, 2>& table, int threads) {
  const SparseWindow window = window_of(geometry);
  const int64_t outputs = out_keys.size(), *keys = in_keys.data(), *keys_end = keys + in_keys.size();
#pragma omp parallel for num_threads(threads) if (outputs > 4 * kTile)
  for (int64_t begin = 0; begin < outputs; begin += kTile) {
    const int64_t size = std::min(kTile, outputs - begin);
    Cell cells[kTile];
    for (int64_t i = 0; i < size; ++i) cells[i] = cell_of(out_keys(begin + i), window.out_grid);
    for (int64_t line = 0; line < window.kernel[0] * window.kernel[1]; ++line) {
      const int64_t dz = line / window.kernel[1], dy = line % window.kernel[1];
      int32_t* rows = table.data() + line * window.kernel[2] * outputs + begin;
      for (int64_t dx = 0; dx < window.kernel[2]; ++dx) std::fill_n(rows + dx * outputs, size, -1);
      const int64_t* next = nullptr;
      for (int64_t i = 0; i < size; ++i) {
        const int64_t start = window.source_line(cells[i], dz, dy), x = window.source(2, cells[i].at[2], 0);
        if (start < 0) continue;
        const int64_t low = start + std::max<int64_t>(x, 0);
        const int64_t high = start + std::min(x + window.kernel[2], window.in_grid[2]);
        if (!next) next = std::lower_bound(keys, keys_end, low);
        while (next < keys_end && *next < low) ++next;
        for (const int64_t* hit = next; hit < keys_end && *hit >= low && *hit < high; ++hit) {
          rows[(*hit - start - x) * outputs + i] = hit - keys;
        }
      }
    }
  }
}

}  // namespace

KERNELS(m) {
  def_kernel(m, "sparse_outputs", sparse_outputs);
  def_kernel(m, "sparse_neighbors", sparse_neighbors);
}
