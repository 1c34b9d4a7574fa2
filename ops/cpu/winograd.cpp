// The transforms of Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), between a map [B, rows, columns, C] and a run of its
// tiles [36, run, C]. Tiles are numbered along the rows of each map in turn, and C is a multiple of 8.
#include "cpu/bind.h"
#include "cpu/simd.h"

namespace {

constexpr int kSide = 4, kTerms = 6;        // of a tile, and of its transform
constexpr int64_t kParallelWork = 1 << 15;  // elements

template <size_t N> using Line = std::array<Floats, N>;

constexpr auto kInputTerms = [](const Line<6>& d) -> Line<6> {  // Bᵀ d
  const Floats a = d[4] - 4 * d[2], b = d[3] - 4 * d[1], c = d[4] - d[2], e = 2 * (d[3] - d[1]);
  return {4 * (d[0] - d[2]) + c, a + b, a - b, c + e, c - e, d[5] - d[3] - 2 * e};
};

constexpr auto kOutputs = [](const Line<6>& m) -> Line<4> {  // Aᵀ m
  const Floats a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], e = m[3] - m[4];
  return {m[0] + a + c, b + 2 * e, a + 4 * c, b + 8 * e + m[5]};
};

constexpr auto kGradientTerms = [](const Line<4>& g) -> Line<6> {  // A g
  const Floats a = g[0] + g[2], b = g[1] + g[3], c = g[0] + 4 * g[2], e = 2 * g[1] + 8 * g[3];
  return {g[0], a + b, a - b, c + e, c - e, g[3]};
};

// Applies `transform` along the rows of an N × N square, then down its columns.
template <int N, class Transform, class Read, class Write> void both_ways(Transform transform, Read read, Write write) {
  Line<N> line;
  decltype(transform(line)) rows[N];
  for (int y = 0; y < N; ++y) {
#pragma GCC unroll 6
    for (int x = 0; x < N; ++x) line[x] = read(y, x);
    rows[y] = transform(line);
  }
  for (size_t x = 0; x < rows[0].size(); ++x) {
#pragma GCC unroll 6
    for (int y = 0; y < N; ++y) line[y] = rows[y][x];
    const auto column = transform(line);
#pragma GCC unroll 6
    for (size_t y = 0; y < column.size(); ++y) write(y, x, column[y]);
  }
}

// Calls `visit(cell, term)` for each tile and vector of channels. `cell(y, x)` points into the N × N cells centred on
// the tile, or is null off the map, and `term(y, x)` into its transform.
template <int N, class Map, class Tiles, class Visit>
void for_tiles(const Map& map, int64_t first, const Tiles& tiles, int threads, Visit visit) {
  const int64_t rows = map.shape(1), columns = map.shape(2), channels = map.shape(3), run = tiles.shape(1);
  const int64_t down = ceil_div(rows, kSide), across = ceil_div(columns, kSide);
#pragma omp parallel for num_threads(threads) if (tiles.size() > kParallelWork)
  for (int64_t tile = 0; tile < run; ++tile) {
    const int64_t number = first + tile, margin = (N - kSide) / 2;
    const int64_t top = number / across % down * kSide - margin, left = number % across * kSide - margin;
    decltype(map.data()) cells[N][N];
    for (int64_t y = top; y < top + N; ++y) {
      for (int64_t x = left; x < left + N; ++x) {
        const bool inside = y >= 0 && y < rows && x >= 0 && x < columns;
        cells[y - top][x - left] = inside ? &map(number / (across * down), y, x, 0) : nullptr;
      }
    }
    const auto terms = tiles.data() + tile * channels;
    for (int64_t c = 0; c < channels; c += kLanes) {
      visit([&](int y, int x) { return cells[y][x] ? cells[y][x] + c : nullptr; },
            [&](int y, int x) { return terms + (y * kTerms + x) * run * channels + c; });
    }
  }
}

template <int N, const auto& Transform>
void to_tiles(const In<float, 4>& map, int64_t first, const Out<float, 3>& tiles, int threads) {
  for_tiles<N>(map, first, tiles, threads, [](auto cell, auto term) {
    const auto read = [&](int y, int x) { return cell(y, x) ? load(cell(y, x)) : Floats{}; };
    both_ways<N>(Transform, read, [&](int y, int x, Floats value) { store(term(y, x), value); });
  });
}

void from_tiles(const In<float, 3>& tiles, int64_t first, const Out<float, 4>& map, int threads) {
  for_tiles<kSide>(map, first, tiles, threads, [](auto cell, auto term) {
    const auto write = [&](int y, int x, Floats value) {
      if (cell(y, x)) store(cell(y, x), value);
    };
    both_ways<kTerms>(kOutputs, [&](int y, int x) { return load(term(y, x)); }, write);
  });
}

}  // namespace

KERNELS(m) {
  def_kernel(m, "winograd_inputs", to_tiles<kTerms, kInputTerms>);
  def_kernel(m, "winograd_gradients", to_tiles<kSide, kGradientTerms>);
  def_kernel(m, "winograd_outputs", from_tiles);
}
