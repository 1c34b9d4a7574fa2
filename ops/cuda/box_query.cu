// One warp per box. It tests 32 points at a time, and a vote gives each member its place.
#include "common/box.h"
#include "cuda/kernel.cuh"

KERNEL box_query(const double* xyz, int64_t total, const int64_t* offsets, int64_t clouds, const double* boxes,
                 int64_t box_count, const int64_t* box_offsets, int64_t wanted, int64_t* members) {
  const int64_t row = thread_index() / kWarp;
  const int lane = threadIdx.x % kWarp;
  if (row >= box_count) return;
  const Box box = load_box(boxes + 7 * row);
  const Range own = range_of(offsets, cloud_of(box_offsets, clouds, row), total);
  int64_t *out = members + row * wanted, found = 0;
  for (int64_t first = own.begin; first < own.end && found < wanted; first += kWarp) {
    const int64_t i = first + lane;
    const bool inside = i < own.end && holds(box, xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2]);
    const unsigned votes = __ballot_sync(kWholeWarp, inside);
    const int64_t place = found + __popc(votes & ((1u << lane) - 1));
    if (inside && place < wanted) out[place] = i;
    found += __popc(votes);
  }
  for (int64_t place = found + lane; place < wanted; place += kWarp) out[place] = -1;
}
