// Reductions over runs of rows, one thread per run and channel, so that a warp reads along a row.
#include "common/float_order.h"
#include "cuda/kernel.cuh"

#define RUN_PARAMETERS \
  int64_t value_rows, int64_t channels, const int64_t *offsets, int64_t runs, const int64_t *rows, int64_t listed

// Calls `visit(row, element)` down this thread's channel of its run, in order.
#define FOR_RUN(...) for_run(value_rows, channels, offsets, rows, listed, __VA_ARGS__)

template <class Visit>
PORTABLE void for_run(int64_t value_rows, int64_t channels, const int64_t* offsets, const int64_t* rows, int64_t listed,
                      Visit visit) {
  const int64_t channel = thread_index() % channels;
  const Range run = range_of(offsets, thread_index() / channels, listed ? listed : value_rows);
  for (int64_t position = run.begin; position < run.end; ++position) {
    const int64_t row = listed ? rows[position] : position;
    if (row >= 0 && row < value_rows) visit(row, row * channels + channel);
  }
}

#define SEGMENT_MAX(Bits)                                                                                           \
  KERNEL segment_max_##Bits(const Bits* values, RUN_PARAMETERS, int64_t infinity, Bits* maxima, int32_t* winners) { \
    if (thread_index() >= runs * channels) return;                                                                  \
    Bits best = 0;                                                                                                  \
    int32_t winner = -1;                                                                                            \
    FOR_RUN([&](int64_t row, int64_t element) {                                                                     \
      const Bits order = float_order(values[element], Bits(infinity));                                              \
      if (winner < 0 || order > best) best = order, winner = row;                                                   \
    });                                                                                                             \
    maxima[thread_index()] = from_float_order<Bits>(best);                                                          \
    winners[thread_index()] = winner;                                                                               \
  }                                                                                                                 \
                                                                                                                    \
  KERNEL segment_max_backward_##Bits(const Bits* grad_maxima, const int32_t* winners, RUN_PARAMETERS, Bits* grad) { \
    if (thread_index() >= runs * channels) return;                                                                  \
    const Bits incoming = grad_maxima[thread_index()];                                                              \
    const int32_t winner = winners[thread_index()];                                                                 \
    FOR_RUN([&](int64_t row, int64_t element) { grad[element] = row == winner ? incoming : 0; });                   \
  }

SEGMENT_MAX(int16_t)
SEGMENT_MAX(int32_t)
SEGMENT_MAX(int64_t)

#define SEGMENT_MEAN(T)                                                          \
  KERNEL segment_mean_##T(const T* values, RUN_PARAMETERS, T* means) {           \
    if (thread_index() >= runs * channels) return;                               \
    double sum = 0;                                                              \
    int64_t count = 0;                                                           \
    FOR_RUN([&](int64_t, int64_t element) { sum += values[element], ++count; }); \
    means[thread_index()] = sum * (1.0 / greater<int64_t>(count, 1));            \
  }

SEGMENT_MEAN(float)
SEGMENT_MEAN(double)
