// Greedy suppression of boxes ranked best first, in strips of `rows` boxes from `first` on.
// A set of boxes is a bit for each, in words of 32.
#include "common/box.h"
#include "cuda/kernel.cuh"

// One warp per word of `overlaps` [rows, words]: the worse boxes that each box of the strip would suppress.
KERNEL mark_overlaps(const double* ranked, int64_t count, int64_t first, int64_t rows, double threshold,
                     uint32_t* overlaps) {
  const int64_t words = ceil_div(count, kWarp), word = thread_index() / kWarp;
  if (word >= rows * words) return;
  const int lane = threadIdx.x % kWarp;
  const int64_t i = first + word / words, j = word % words * kWarp + lane;
  const bool suppressed = i < j && j < count && iou_of_rows(ranked + 7 * i, ranked + 7 * j, false) > threshold;
  const unsigned bits = __ballot_sync(kWholeWarp, suppressed);
  if (lane == 0) overlaps[word] = bits;
}

// One block walks the strip. `removed` [words] carries over from strip to strip.
KERNEL sweep(const uint32_t* overlaps, int64_t count, int64_t first, int64_t rows, uint32_t* removed, bool* keep) {
  const int64_t words = ceil_div(count, kWarp);
  for (int64_t i = first; i < first + rows; ++i) {
    const bool stays = !(removed[i / kWarp] >> i % kWarp & 1);
    if (threadIdx.x == 0) keep[i] = stays;
    if (!stays) continue;
    __syncthreads();  // every thread has read this far before any bit changes
    for (int64_t word = i / kWarp + threadIdx.x; word < words; word += blockDim.x) {
      removed[word] |= overlaps[(i - first) * words + word];
    }
    __syncthreads();
  }
}
