// Reductions over runs of rows. Run `s` is rows `offsets[s]` to `offsets[s + 1]` of the values, or, where `rows` is
// not empty, the rows that it lists at those positions.
#include <algorithm>
#include <limits>

#include "common/float_order.h"
#include "cpu/bind.h"
#include "cpu/simd.h"

namespace {

struct Runs {
  const int64_t *offsets, *rows;
  int64_t count;

  Runs(const In<int64_t, 1>& run_offsets, const In<int64_t, 1>& listed, int64_t value_rows)
      : offsets(run_offsets.data()), rows(listed.size() ? listed.data() : nullptr), count(run_offsets.size() - 1) {
    check_offsets("offsets", run_offsets, rows ? offsets[count] : value_rows);
    if (!rows) return;
    const auto outside = [=](int64_t row) { return row < 0 || row >= value_rows; };
    if (offsets[count] > int64_t(listed.size()) || std::any_of(rows, rows + offsets[count], outside)) {
      throw std::invalid_argument("A run lists a row that the values lack.");
    }
  }

  int64_t row(int64_t position) const { return rows ? rows[position] : position; }
};

constexpr int64_t kParallelWork = 1 << 16;  // elements

template <class T, int Lanes> struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));
};

// `Vectors` × `Lanes` columns of one run, whose running maxima stay in registers.
template <int Vectors, int Lanes, class Bits>
void max_of_columns(const Bits* values, int64_t channels, const Runs& runs, int64_t run, Bits infinity, Bits* maxima,
                    int32_t* winners) {
  using Lane = std::common_type_t<Bits, int32_t>;  // wide enough for a row's number too
  using Stored = typename VectorOf<Bits, Lanes>::type;
  using Vector = typename VectorOf<Lane, Lanes>::type;
  Vector best[Vectors], winner[Vectors] = {};
  std::fill_n(best, Vectors, Vector{} + std::numeric_limits<Lane>::min());
  for (int64_t position = runs.offsets[run], end = runs.offsets[run + 1]; position < end; ++position) {
    const int64_t row = runs.row(position);
    for (int v = 0; v < Vectors; ++v) {
      Stored stored;
      std::memcpy(&stored, values + row * channels + v * Lanes, sizeof stored);
      const Vector order = float_order(__builtin_convertvector(stored, Vector), infinity);
      winner[v] = order > best[v] ? Vector{} + Lane(row) : winner[v];
      best[v] = greater(order, best[v]);
    }
  }
  for (int v = 0; v < Vectors; ++v) {
    store(maxima + v * Lanes, __builtin_convertvector(from_float_order<Bits>(best[v]), Stored));
    store(winners + v * Lanes, __builtin_convertvector(winner[v], typename VectorOf<int32_t, Lanes>::type));
  }
}

template <class Bits>
void segment_max(const In<Bits, 2>& values, const In<int64_t, 1>& offsets, const In<int64_t, 1>& rows, int64_t infinity,
                 const Out<Bits, 2>& maxima, const Out<int32_t, 2>& winners, int threads) {
  const Runs runs(offsets, rows, values.shape(0));
  const int64_t channels = values.shape(1);
#pragma omp parallel for num_threads(threads) schedule(dynamic, 256) if (values.size() > kParallelWork)
  for (int64_t run = 0; run < runs.count; ++run) {
    Bits* best = maxima.data() + run * channels;
    int32_t* winner = winners.data() + run * channels;
    if (runs.offsets[run] == runs.offsets[run + 1]) {
      std::fill_n(best, channels, 0);
      std::fill_n(winner, channels, -1);
      continue;
    }
    constexpr int kWidth = sizeof(Bits) == 8 ? kLanes / 2 : kLanes;
    int64_t c = 0;
    const auto sweep = [&](auto columns, int64_t width) {
      for (; c + width <= channels; c += width)
        columns(values.data() + c, channels, runs, run, infinity, best + c, winner + c);
    };
    sweep(max_of_columns<4, kWidth, Bits>, 4 * kWidth);
    sweep(max_of_columns<2, kWidth, Bits>, 2 * kWidth);
    sweep(max_of_columns<1, kWidth, Bits>, kWidth);
    sweep(max_of_columns<1, 1, Bits>, 1);
  }
}

// Writes every row that is in a run.
template <class Bits>
void segment_max_backward(const In<Bits, 2>& grad_maxima, const In<int32_t, 2>& winners, const In<int64_t, 1>& offsets,
                          const In<int64_t, 1>& rows, const Out<Bits, 2>& grad_values, int threads) {
  const Runs runs(offsets, rows, grad_values.shape(0));
  const int64_t channels = grad_values.shape(1);
#pragma omp parallel for num_threads(threads) schedule(dynamic, 256) if (grad_values.size() > kParallelWork)
  for (int64_t run = 0; run < runs.count; ++run) {
    const Bits* grad = grad_maxima.data() + run * channels;
    const int32_t* winner = winners.data() + run * channels;
    for (int64_t position = runs.offsets[run], end = runs.offsets[run + 1]; position < end; ++position) {
      const int32_t row = runs.row(position);
      Bits* out = grad_values.data() + row * channels;
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) out[c] = grad[c] & -Bits(winner[c] == row);
    }
  }
}

template <class T>
void segment_mean(const In<T, 2>& values, const In<int64_t, 1>& offsets, const In<int64_t, 1>& rows,
                  const Out<T, 2>& means, int threads) {
  const Runs runs(offsets, rows, values.shape(0));
  const int64_t channels = values.shape(1);
#pragma omp parallel for num_threads(threads) if (values.size() > kParallelWork)
  for (int64_t run = 0; run < runs.count; ++run) {
    const int64_t begin = runs.offsets[run], end = runs.offsets[run + 1];
    const double share = 1.0 / std::max<int64_t>(end - begin, 1);
    constexpr int64_t kWidth = 16;
    for (int64_t first = 0; first < channels; first += kWidth) {
      const int64_t width = std::min(kWidth, channels - first);
      double sums[kWidth] = {};
      for (int64_t position = begin; position < end; ++position) {
        const T* row = values.data() + runs.row(position) * channels + first;
        for (int64_t c = 0; c < width; ++c) sums[c] += row[c];
      }
      for (int64_t c = 0; c < width; ++c) means.data()[run * channels + first + c] = sums[c] * share;
    }
  }
}

template <class Bits> void def_max(nb::module_& m) {
  def_kernel(m, "segment_max", segment_max<Bits>);
  def_kernel(m, "segment_max_backward", segment_max_backward<Bits>);
}

}  // namespace

KERNELS(m) {
  def_max<int32_t>(m);
  def_max<int16_t>(m);
  def_max<int64_t>(m);
  def_kernel(m, "segment_mean", segment_mean<float>);
  def_kernel(m, "segment_mean", segment_mean<double>);
}
