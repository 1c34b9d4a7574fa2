// Greedy suppression. Of two boxes that meet, the larger finds the other within twice its own reach, in a tree of the
// centres. So one huge box does not widen the search of all the others.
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
  std::vector<double> reaches(count);
  for (int32_t i = 0; i < count; ++i) reaches[i] = reach(boxes[i] = load_box(ranked.data() + 7 * size_t(i)));
  for (int axis = 0; axis < 2; ++axis) {
    // Measured from the median, so that neither map coordinates nor a far box cost the others their precision.
    std::vector<double> values(count);
    for (int32_t i = 0; i < count; ++i) values[i] = ranked(i, axis);
    std::nth_element(values.begin(), values.begin() + count / 2, values.end());
    for (int32_t i = 0; i < count; ++i) {
      centers[3 * size_t(i) + axis] = clamp(ranked(i, axis) - values[count / 2], -1e18, 1e18);  // its square fits
    }
  }
  const PointTree tree(centers.data(), count, 3);

  bool* kept = keep.data();
  std::fill_n(kept, count, true);
  std::vector<int32_t> rivals;  // nearby, no larger, and not suppressed so far
  for (int32_t i = 0; i < count; ++i) {
    if (!kept[i] || boxes[i].half_l <= 0 || boxes[i].half_w <= 0) continue;
    const float* center = &centers[3 * size_t(i)];
    // The margin covers the rounding of the centres to float.
    const double radius = 2.001 * reaches[i] + (fabs(center[0]) + fabs(center[1])) * 1e-6;
    const float limit = radius * radius;
    rivals.clear();
    tree.search<false>(
        center, [&](Floats box_distance, Ints) { return box_distance <= limit; },
        [&](Floats distance, Ints index) {
          for (unsigned lanes = lane_bits(distance <= limit); lanes; lanes &= lanes - 1) {
            const int32_t j = index[__builtin_ctz(lanes)];
            if (kept[j] && reaches[j] <= reaches[i]) rivals.push_back(j);
          }
        });
    const auto suppresses = [&](int32_t better, int32_t worse) {
      return better < worse && box_iou(boxes[better], boxes[worse], false) > threshold;
    };
    kept[i] = std::none_of(rivals.begin(), rivals.end(), [&](int32_t j) { return suppresses(j, i); });
    if (!kept[i]) continue;
    for (const int32_t j : rivals) kept[j] = !suppresses(i, j);
  }
}

}  // namespace

KERNELS(m) { def_kernel(m, "nms_bev", nms_bev); }
