// Each box walks its cloud until it is full. Most points are settled by their x and y alone.
#include <algorithm>

#include "common/box.h"
#include "cpu/bind.h"

namespace {

void box_query(const In<double, 2>& xyz, const In<int64_t, 1>& offsets, const In<double, 2>& boxes,
               const In<int64_t, 1>& box_offsets, const Out<int64_t, 2>& members, int threads) {
  check_offsets("offsets", offsets, xyz.shape(0));
  check_offsets("box_offsets", box_offsets, boxes.shape(0));
  check_finite("boxes", boxes);
  const int64_t box_count = boxes.shape(0), wanted = members.shape(1), clouds = offsets.size() - 1;
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (box_count * xyz.shape(0) > 262144)
  for (int64_t row = 0; row < box_count; ++row) {
    const Box box = load_box(boxes.data() + 7 * row);
    const double far = 1.5 * reach(box);  // in the sum of the two distances
    const int64_t cloud = cloud_of(box_offsets.data(), clouds, row), end = offsets(cloud + 1);
    int64_t *out = members.data() + row * wanted, found = 0;
    for (int64_t i = offsets(cloud); i < end && found < wanted; ++i) {
      const double* point = xyz.data() + 3 * i;
      if (fabs(point[0] - box.x) + fabs(point[1] - box.y) > far) continue;
      if (holds(box, point[0], point[1], point[2])) out[found++] = i;
    }
    std::fill(out + found, out + wanted, -1);
  }
}

}  // namespace

KERNELS(m) { def_kernel(m, "box_query", box_query); }
