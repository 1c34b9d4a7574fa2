// A k-d tree over one cloud, laid out for vectors. A leaf is a run of kLeafSize points, and a node holds the bounding
// boxes of kLanes children, one in each lane. Leaves are full whatever the data, so outliers and duplicates cost
// nothing.
#pragma once

#include <vector>

#include "cpu/simd.h"

constexpr int kLeafSize = 32;
constexpr int kLeafVectors = kLeafSize / kLanes;
constexpr int32_t kNoPoint = INT32_MAX;

class PointTree {
 public:
  PointTree() = default;
  // `points` is [count, dims] and finite, with xyz first. Splits follow xyz; boxes bound every column.
  PointTree(const float* points, int32_t count, int dims);

  // The children of a node at level 0 are leaves. The child in `lane` of `node` is number `node * kLanes + lane`.
  struct Level {
    std::vector<Floats> bounds;  // [nodes, dims, 2]: low, high. A lane with no child is infinitely far from everything.
    std::vector<Ints> first;     // [nodes] the lowest index below each child, or kNoPoint
  };

  std::vector<Floats> columns;  // [leaves, dims, kLeafVectors]; the last leaf is padded with NaN
  std::vector<Ints> indices;    // [leaves, kLeafVectors] rows of `points`; padded with kNoPoint
  std::vector<Level> levels;    // the last one holds only the root

  int top() const { return int(levels.size()) - 1; }

  // Squared distance from `point` to each child's box. It is summed in the order of a distance between points, and
  // rounding is monotonic, so it never exceeds the computed distance to a point inside.
  Floats box_distances(int level, size_t node, const float* point, int dims) const {
    const Floats* bounds = &levels[level].bounds[node * dims * 2];
    Floats sum{};
    for (int d = 0; d < dims; ++d) {
      const Floats gap = greater(greater(bounds[2 * d] - point[d], point[d] - bounds[2 * d + 1]), Floats{});
      sum += gap * gap;
    }
    return sum;
  }

  // For a tree of three columns: calls `visit(squared distances, indices)` on the points of every leaf reached through
  // children for which `enter(squared box distances, lowest indices)` is true. Of a node's children, the nearest or
  // else the one with the lowest index goes first, so that an `enter` that learns from the visits learns early.
  template <bool NearestFirst, class Enter, class Visit>
  void search(const float* point, Enter enter, Visit visit) const {
    struct Pending {
      int32_t level, node;
    } stack[16 * kLanes];
    const Floats x = splat(point[0]), y = splat(point[1]), z = splat(point[2]);
    stack[0] = {top(), 0};
    for (int pending = 1; pending > 0;) {
      const auto [level, node] = stack[--pending];
      const Ints first = levels[level].first[node];
      const Floats distances = box_distances(level, node, point, 3);
      const Ints entered = enter(distances, first) & (first != kNoPoint);
      unsigned lanes = lane_bits(entered);
      if (level > 0 && lanes) {
        const Ints order = entered ? (NearestFirst ? Ints(distances) : first) : splat(kNoPoint);
        const int best = __builtin_ctz(lane_bits(order == lowest(order)));
        for (lanes ^= 1u << best; lanes; lanes &= lanes - 1)
          stack[pending++] = {level - 1, node * kLanes + __builtin_ctz(lanes)};
        stack[pending++] = {level - 1, node * kLanes + best};
      }
      for (; lanes; lanes &= lanes - 1) {
        const size_t leaf = size_t(node) * kLanes + __builtin_ctz(lanes);
        const Floats* xyz = &columns[leaf * 3 * kLeafVectors];
        const Ints* index = &indices[leaf * kLeafVectors];
        for (int v = 0; v < kLeafVectors; ++v) {
          const Floats dx = xyz[v] - x, dy = xyz[kLeafVectors + v] - y, dz = xyz[2 * kLeafVectors + v] - z;
          visit(dx * dx + dy * dy + dz * dz, index[v]);
        }
      }
    }
  }
};
