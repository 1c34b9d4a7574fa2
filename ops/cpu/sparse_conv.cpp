// Gather, matrix product and scatter in one pass: the products read and write rows where they lie.
// `table` [steps, outputs] holds the input row that each output reads at each step of its window, or -1.
// Every sum has one order, so the results do not depend on the number of threads.
#include <algorithm>
#include <utility>

#include "cpu/bind.h"
#include "cpu/simd.h"

namespace {

constexpr int kPanel = 2 * kLanes;     // output channels held in registers
constexpr int64_t kTile = 384;         // outputs whose rows stay in the second cache over all steps
constexpr int kBlock = 48;             // pairs that use a panel of weights while it is in the first cache
constexpr int64_t kGradientTile = 64;  // the fewest pairs that are packed and multiplied at once

struct alignas(4 * kPanel) Panel {
  Floats left, right;
};

inline Floats multiply_add(Floats a, Floats b, Floats sum) {
#ifdef __FMA__
  return _mm256_fmadd_ps(a, b, sum);
#else
  return a * b + sum;
#endif
}

// The pairs of rows that one step joins. Like the GPU, it passes over a row that the input lacks.
struct Pairs {
  int32_t from[kTile + kLanes], to[kTile + kLanes];
  int count = 0;

  void add(const int32_t* sources, int64_t begin, int64_t end, int32_t inputs) {
    int next = count;
    int32_t row = begin;
    for (; row + kLanes <= end; row += kLanes) {
      const Ints rows = load(sources + row);
      const unsigned present = lane_bits((rows >= 0) & (rows < inputs));
      store_selected(from + next, rows, present), store_selected(to + next, kLaneNumbers + row, present);
      next += __builtin_popcount(present);
    }
    for (; row < end; ++row) {
      from[next] = sources[row], to[next] = row;
      next += sources[row] >= 0 && sources[row] < inputs;
    }
    count = next;
  }
};

// For each r from `first` up to `count`, adds the sum over i of `values(r)[i * stride] * panels[i]` to `sums(r)`.
template <int Rows = 6, class Values, class Sums>  // 6 × 2 sums, a panel and a value fill 15 of 16 registers
void multiply(Values values, int64_t stride, const Panel* panels, int64_t depth, Sums sums, int first, int count) {
  for (; first + Rows <= count; first += Rows) {
    const float* rows[Rows];
    for (int r = 0; r < Rows; ++r) rows[r] = values(first + r), __builtin_prefetch(sums(first + r));
    Floats left[Rows] = {}, right[Rows] = {};
#pragma GCC unroll 4
    for (int64_t i = 0; i < depth; ++i) {
      for (int r = 0; r < Rows; ++r) {
        const Floats value = splat(rows[r][i * stride]);
        left[r] = multiply_add(value, panels[i].left, left[r]);
        right[r] = multiply_add(value, panels[i].right, right[r]);
      }
    }
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) {
      float* at = sums(first + r);
      store(at, load(at) + left[r]), store(at + kLanes, load(at + kLanes) + right[r]);
    }
  }
  if constexpr (Rows > 1) multiply<Rows == 2 ? 1 : Rows - 2>(values, stride, panels, depth, sums, first, count);
}

constexpr int kWide = 8 * kLanes;    // output channels held in registers for a single row
constexpr int kRun = 64;             // input channels whose weights for those stay in the first cache
constexpr double kManyZeros = 0.35;  // the share from which it pays to pass over them

// What a ReLU has left of kRun channels.
struct Nonzeros {
  float values[kRun];
  uint16_t rows[kRun];  // of the weights, in vectors
  int count;
};

std::vector<Nonzeros> list_nonzeros(const float* features, int64_t size, int threads) {
  std::vector<Nonzeros> runs(size / kRun);
#pragma omp parallel for num_threads(threads)
  for (int64_t r = 0; r < size / kRun; ++r) {
    int count = 0;
    for (int c = 0; c < kRun; ++c) {
      const float value = features[r * kRun + c];
      runs[r].values[count] = value, runs[r].rows[count] = 8 * c;
      count += value != 0;
    }
    runs[r].count = count;
  }
  return runs;
}

inline void prefetch(const void* start, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const char*>(start) + at);
}

// Adds one run times `weights` [kRun, kWide] to `sums`.
inline void multiply_nonzeros(const Nonzeros& run, const Floats* weights, float* sums) {
  Floats totals[8];
  for (int v = 0; v < 8; ++v) totals[v] = load(sums + v * kLanes);
#pragma GCC unroll 1
  for (int i = 0; i < run.count; ++i) {
    const Floats value = splat(run.values[i]), *row = weights + run.rows[i];
    asm("" : "+r"(row));  // one address for all eight loads; GCC would compute it twice
    for (int v = 0; v < 8; ++v) totals[v] = multiply_add(value, row[v], totals[v]);
  }
#pragma GCC unroll 8
  for (int v = 0; v < 8; ++v) store(sums + v * kLanes, totals[v]);
}

// `weights` as [steps, out / width, in, width].
std::vector<Panel> pack(const In<float, 3>& weights, int width) {
  std::vector<Panel> panels(weights.size() / kPanel);
  Panel* next = panels.data();
  for (size_t step = 0; step < weights.shape(0); ++step) {
    for (size_t column = 0; column < weights.shape(2); column += width) {
      for (size_t c = 0; c < weights.shape(1); ++c) {
        for (int part = 0; part < width; part += kPanel)
          std::memcpy(next++, &weights(step, c, column + part), sizeof(Panel));
      }
    }
  }
  return panels;
}

// `weights` is [steps, in, out], and both sides are multiples of 16.
void sparse_conv(const In<float, 2>& input, const In<float, 3>& weights, const In<int32_t, 2>& table,
                 const Out<float, 2>& output, int threads) {
  const int64_t steps = weights.shape(0), in = weights.shape(1), out = weights.shape(2), outputs = output.shape(0);
  const float* features = input.data();
  float* sums = output.data();
  const bool skips_zeros = in % kRun == 0 && out % kWide == 0 &&
                           std::count(features, features + input.size(), 0.f) > kManyZeros * input.size();
  const auto runs = list_nonzeros(features, skips_zeros ? input.size() : 0, threads);
  const auto panels = pack(weights, skips_zeros ? kWide : kPanel);
  const auto weights_at = [&](int64_t step, int64_t column) { return &panels[(step * out + column) / kPanel * in]; };

  const auto add_nonzeros = [&](int64_t step, const Pairs& pairs) {
    for (int64_t column = 0; column < out; column += kWide) {
      for (int64_t c = 0; c < in; c += kRun) {
        const Floats* block = &weights_at(step, column)[c * kWide / kPanel].left;
        for (int p = 0; p < pairs.count; ++p) {
          const int ahead = std::min(p + 2, pairs.count - 1);
          prefetch(&runs[(pairs.from[ahead] * in + c) / kRun], sizeof(Nonzeros));
          prefetch(sums + pairs.to[ahead] * out + column, kWide * sizeof(float));
          multiply_nonzeros(runs[(pairs.from[p] * in + c) / kRun], block, sums + pairs.to[p] * out + column);
        }
      }
    }
  };
  const auto add_rows = [&](int64_t step, const Pairs& pairs) {
    for (int first = 0; first < pairs.count; first += kBlock) {
      for (int64_t column = 0; column < out; column += kPanel) {
        multiply([&](int p) { return features + pairs.from[p] * in; }, 1, weights_at(step, column), in,
                 [&](int p) { return sums + pairs.to[p] * out + column; }, first,
                 std::min(first + kBlock, pairs.count));
      }
    }
  };
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (outputs > kTile)
  for (int64_t begin = 0; begin < outputs; begin += kTile) {
    const int64_t end = std::min(begin + kTile, outputs);
    std::fill(sums + begin * out, sums + end * out, 0.f);
    for (int64_t step = 0; step < steps; ++step) {
      Pairs pairs;
      pairs.add(table.data() + step * outputs, begin, end, input.shape(0));
      skips_zeros ? add_nonzeros(step, pairs) : add_rows(step, pairs);
    }
  }
}

void sparse_conv_weight_grad(const In<float, 2>& input, const In<float, 2>& grad_output, const In<int32_t, 2>& table,
                             const Out<float, 3>& grad_weights, int threads) {
  const int64_t steps = table.shape(0), outputs = table.shape(1), in = input.shape(1), out = grad_output.shape(1);
  const int64_t stride = in + kLanes;  // rows a power of two apart would evict each other from the cache
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (outputs > kTile)
  for (int64_t step = 0; step < steps; ++step) {
    float* sums = grad_weights.data() + step * in * out;
    std::fill_n(sums, in * out, 0.f);
    std::vector<float> rows(2 * kGradientTile * stride);
    std::vector<Panel> panels(2 * kGradientTile * out / kPanel);  // [out / kPanel, pairs]
    Pairs pairs;
    for (int64_t begin = 0; begin < outputs; begin += kGradientTile) {
      const int64_t end = std::min(begin + kGradientTile, outputs);
      pairs.add(table.data() + step * outputs, begin, end, input.shape(0));
      if (pairs.count < kGradientTile && end < outputs) continue;
      const int count = std::exchange(pairs.count, 0);
      for (int p = 0; p < count; ++p) {
        const float *row = input.data() + pairs.from[p] * in, *grad = grad_output.data() + pairs.to[p] * out;
        for (int64_t c = 0; c < in; c += kLanes) store(&rows[p * stride + c], load(row + c));
        for (int64_t c = 0; c < out; c += kPanel) std::memcpy(&panels[c / kPanel * count + p], grad + c, sizeof(Panel));
      }
      for (int64_t column = 0; column < out; column += kPanel) {
        multiply([&](int c) { return &rows[c]; }, stride, &panels[column / kPanel * count], count,
                 [&](int c) { return sums + c * out + column; }, 0, in);
      }
    }
  }
}

}  // namespace

KERNELS(m) {
  def_kernel(m, "sparse_conv", sparse_conv);
  def_kernel(m, "sparse_conv_weight_grad", sparse_conv_weight_grad);
}
