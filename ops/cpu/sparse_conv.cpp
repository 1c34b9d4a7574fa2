// Gather, matrix product and scatter in one pass: the products read and write rows where they lie.
// `table` [steps, outputs] holds the input row that each output reads at each step of its window, or -1.
// Every sum has one order, so the results do not depend on the number of threads.
#include <algorithm>
#include <utility>

#include "cpu/bind.h"
#include "cpu/simd.h"

namespace {

constexpr int kPanel = 2 * kLanes;     // output channels held in registers
constexpr int64_t kTile = 768;         // outputs whose rows stay in the second cache over all steps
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

  void add(const int32_t* sources, int64_t begin, int64_t end, uint32_t inputs) {
    int next = count;
    for (int64_t row = begin; row < end; ++row) {
      from[next] = sources[row], to[next] = row;
      next += uint32_t(sources[row]) < inputs;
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

// `weights` is [steps, in, out], and both sides are multiples of 16.
void sparse_conv(const In<float, 2>& input, const In<float, 3>& weights, const In<int32_t, 2>& table,
                 const Out<float, 2>& output, int threads) {
  const int64_t steps = weights.shape(0), in = weights.shape(1), out = weights.shape(2), outputs = output.shape(0);
  std::vector<Panel> panels(weights.size() / kPanel);  // [steps, out / kPanel, in]
  Panel* next = panels.data();
  for (int64_t step = 0; step < steps; ++step) {
    for (int64_t column = 0; column < out; column += kPanel) {
      for (int64_t c = 0; c < in; ++c) std::memcpy(next++, &weights(step, c, column), sizeof(Panel));
    }
  }
  const float* features = input.data();
  float* sums = output.data();
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (outputs > kTile)
  for (int64_t begin = 0; begin < outputs; begin += kTile) {
    const int64_t end = std::min(begin + kTile, outputs);
    std::fill(sums + begin * out, sums + end * out, 0.f);
    for (int64_t step = 0; step < steps; ++step) {
      Pairs pairs;
      pairs.add(table.data() + step * outputs, begin, end, input.shape(0));
      for (int first = 0; first < pairs.count; first += kBlock) {
        for (int64_t column = 0; column < out; column += kPanel) {
          multiply([&](int p) { return features + pairs.from[p] * in; }, 1,
                   &panels[(step * out + column) / kPanel * in], in,
                   [&](int p) { return sums + pairs.to[p] * out + column; }, first,
                   std::min(first + kBlock, pairs.count));
        }
      }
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
