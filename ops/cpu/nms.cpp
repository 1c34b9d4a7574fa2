// Greedy suppression. Each box that stays looks up its rivals in a tree of the centres.
#include <algorithm>

#include "common/box.h"
#include "cpu/bind.h"
#include "cpu/point_tree.h"

namespace {

// `ranked` is best first.
void nms_bev(const In<double, 2>& ranked, double threshold, const Out<bool, 1>& keep, int) {
  const int32_t count = ranked.shape(0);
  std::vector<Box> boxes(count);
  std::vector<float> centers(3 * size_t(count));
  double longest_reach = 0;
  const auto shifted = [](double offset) { return float(clamp(offset, -1e18, 1e18)); };  // its square fits a float
  for (int32_t i = 0; i < count; ++i) {
    boxes[i] = load_box(ranked.data() + 7 * size_t(i));
    centers[3 * size_t(i)] = shifted(boxes[i].x - boxes[0].x);
    centers[3 * size_t(i) + 1] = shifted(boxes[i].y - boxes[0].y);
    longest_reach = greater(reach(boxes[i]), longest_reach);
  }
  const PointTree tree(centers.data(), count, 3);

  bool* kept = keep.data();
  std::fill_n(kept, count, true);
  for (int32_t i = 0; i < count; ++i) {
    if (!kept[i]) continue;
    const float* center = &centers[3 * size_t(i)];
    // The margin covers the rounding of the centres to float.
    const double radius = (reach(boxes[i]) + longest_reach) * 1.001 + (fabs(center[0]) + fabs(center[1])) * 1e-6;
    const float limit = radius * radius;
    tree.search(
        center, [&](Floats box_distance, Ints) { return box_distance <= limit; },
        [&](Floats distance, Ints index) {
          for (unsigned lanes = lane_bits((distance <= limit) & (index > i)); lanes; lanes &= lanes - 1) {
            const int32_t j = index[__builtin_ctz(lanes)];
            if (kept[j] && box_iou(boxes[i], boxes[j], false) > threshold) kept[j] = false;
          }
        });
  }
}

}  // namespace

KERNELS(m) { def_kernel(m, "nms_bev", nms_bev); }
