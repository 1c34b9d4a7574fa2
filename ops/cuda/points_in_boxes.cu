// One thread per point.
#include "common/box.h"
#include "cuda/kernel.cuh"

KERNEL points_in_boxes(const double* xyz, int64_t total, const int64_t* offsets, int64_t clouds, const double* boxes,
                       int64_t box_count, const int64_t* box_offsets, int64_t* owners) {
  const int64_t i = thread_index();
  if (i >= total) return;
  const double x = xyz[3 * i], y = xyz[3 * i + 1], z = xyz[3 * i + 2];
  const Range own = range_of(box_offsets, cloud_of(offsets, clouds, i), box_count);
  int64_t owner = -1;
  for (int64_t j = own.begin; j < own.end && owner < 0; ++j) {
    const double* row = boxes + 7 * j;
    const double sides = row[3] + row[4];  // most boxes are far, and are settled before any sine is taken
    if (fabs(x - row[0]) <= sides && fabs(y - row[1]) <= sides && holds(load_box(row), x, y, z)) owner = j;
  }
  owners[i] = owner;
}
