// The gradients of a linear layer under a maximum over runs of rows. Each output of a run came from one row, which
// `winners` [runs, out] names, or -1 in an empty run. Every sum has one order on any number of threads.
#include <algorithm>

#include "cpu/bind.h"
#include "cpu/simd.h"

namespace {

constexpr int64_t kParallelWork = 1 << 12;  // maxima
constexpr int64_t kOutputs = 16;            // whose weights' gradients stay in the cache over all runs

// Adds to both gradients.
void linear_max_backward(const In<float, 2>& rows, const In<float, 2>& weight, const In<int32_t, 2>& winners,
                         const In<float, 2>& grad_maxima, const Out<float, 2>& grad_rows,
                         const Out<float, 2>& grad_weight, int threads) {
  const int64_t runs = winners.shape(0), out = weight.shape(0), in = weight.shape(1);
  const auto for_winners = [&](int64_t run, int64_t first, int64_t last, auto visit) {
    for (int64_t output = first; output < last; ++output) {
      const int64_t row = winners.data()[run * out + output];
      const float grad = grad_maxima.data()[run * out + output];
      if (row >= 0 && grad != 0) visit(row * in, output * in, grad);
    }
  };
#pragma omp parallel num_threads(threads) if (winners.size() > kParallelWork)
  {
#pragma omp for schedule(dynamic, 16) nowait
    for (int64_t run = 0; run < runs; ++run) {
      for_winners(run, 0, out, [&](int64_t row, int64_t output, float grad) {
        add_scaled(grad_rows.data() + row, weight.data() + output, grad, in);
      });
    }
#pragma omp for schedule(dynamic) nowait
    for (int64_t first = 0; first < out; first += kOutputs) {
      for (int64_t run = 0; run < runs; ++run) {
        for_winners(run, first, std::min(first + kOutputs, out), [&](int64_t row, int64_t output, float grad) {
          add_scaled(grad_weight.data() + output, rows.data() + row, grad, in);
        });
      }
    }
  }
}

}  // namespace

KERNELS(m) { def_kernel(m, "linear_max_backward", linear_max_backward); }
