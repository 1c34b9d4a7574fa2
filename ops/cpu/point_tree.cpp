#include "cpu/point_tree.h"

#include <algorithm>
#include <memory>

namespace {

using Xyz = float __attribute__((vector_size(16)));  // the last lane is unused

struct alignas(16) Point {
  float xyz[3];
  int32_t index;
};

struct Span {
  int axis;
  float low, length;
};

Span longest_side(const Point* points, int32_t count) {
  const auto xyz = [&](int32_t i) {
    Xyz value;
    std::memcpy(&value, &points[i], sizeof value);
    return value;
  };
  // Two running boxes, because each comparison waits for the one before.
  Xyz low = xyz(0), high = low, other_low = xyz(count - 1), other_high = other_low;
  for (int32_t i = 0; i + 1 < count; i += 2) {
    low = lesser(low, xyz(i)), high = greater(high, xyz(i));
    other_low = lesser(other_low, xyz(i + 1)), other_high = greater(other_high, xyz(i + 1));
  }
  low = lesser(low, other_low), high = greater(high, other_high);
  Span longest{0, 0, 0};
  for (int axis = 0; axis < 3; ++axis) {
    if (high[axis] - low[axis] > longest.length) longest = {axis, low[axis], high[axis] - low[axis]};
  }
  return longest;
}

// Cuts `points` along their longest side into up to four parts, each a power of two of leaves, and so on down.
// Each cut moves them to the other buffer; the finished order is written to `order`.
void split(Point* points, Point* spare, int32_t count, int32_t* order) {
  const Span side = count > kLeafSize ? longest_side(points, count) : Span{};
  if (side.length == 0) {
    for (int32_t i = 0; i < count; ++i) order[i] = points[i].index;
    return;
  }
  int64_t part = kLeafSize;
  while (part * 4 < count) part *= 2;

  // A counting sort into bins leaves only the bins that a cut passes through to be ordered exactly.
  constexpr int kMostBins = 1024;
  const int bins = std::min(count / 2, kMostBins);
  const float scale = bins / side.length, last = bins - 1;
  const auto bin = [&](const Point& p) { return int(lesser((p.xyz[side.axis] - side.low) * scale, last)); };
  int32_t next[kMostBins + 1];
  std::fill_n(next, bins + 1, 0);
  for (int32_t i = 0; i < count; ++i) ++next[bin(points[i]) + 1];
  for (int b = 0; b < bins; ++b) next[b + 1] += next[b];
  for (int32_t i = 0; i < count; ++i) spare[next[bin(points[i])]++] = points[i];

  for (int64_t cut = part; cut < count; cut += part) {
    const int b = bin(spare[cut]);
    const int64_t begin = std::max<int64_t>(b ? next[b - 1] : 0, cut - part);
    if (begin == cut) continue;
    std::nth_element(spare + begin, spare + cut, spare + next[b],
                     [&](const Point& p, const Point& q) { return p.xyz[side.axis] < q.xyz[side.axis]; });
  }
  for (int64_t begin = 0; begin < count; begin += part) {
    split(spare + begin, points + begin, std::min(part, count - begin), order + begin);
  }
}

PointTree::Level empty_level(size_t children, int dims) {
  const size_t nodes = std::max<size_t>(ceil_div(children, kLanes), 1);
  PointTree::Level level{std::vector<Floats>(nodes * dims * 2), std::vector<Ints>(nodes, splat(kNoPoint))};
  for (size_t i = 0; i < level.bounds.size(); ++i) level.bounds[i] = splat(i % 2 ? -INFINITY : INFINITY);
  return level;
}

void set_bounds(PointTree::Level& level, size_t child, int dims, int d, Floats low, Floats high) {
  Floats* bounds = &level.bounds[(child / kLanes * dims + d) * 2];
  bounds[0][child % kLanes] = lowest(low)[0];
  bounds[1][child % kLanes] = highest(high)[0];
}

}  // namespace

PointTree::PointTree(const float* points, int32_t count, int dims) {
  const size_t leaves = ceil_div(count, kLeafSize);
  indices.assign(leaves * kLeafVectors, splat(kNoPoint));
  int32_t* order = reinterpret_cast<int32_t*>(indices.data());
  {
    const std::unique_ptr<Point[]> buffer(new Point[2 * size_t(count)]);
    for (int32_t i = 0; i < count; ++i) {
      const float* row = points + size_t(i) * dims;
      buffer[i] = {{row[0], row[1], row[2]}, i};
    }
    split(buffer.get(), buffer.get() + count, count, order);
  }

  columns.assign(leaves * dims * kLeafVectors, splat(NAN));
  levels.push_back(empty_level(leaves, dims));
  for (size_t leaf = 0; leaf < leaves; ++leaf) {
    Floats* block = &columns[leaf * dims * kLeafVectors];
    const int32_t* rows = order + leaf * kLeafSize;
    const int size = std::min<size_t>(kLeafSize, count - leaf * kLeafSize);
    for (int d = 0; d < dims; ++d) {
      float* column = reinterpret_cast<float*>(block + d * kLeafVectors);
      for (int i = 0; i < size; ++i) column[i] = points[size_t(rows[i]) * dims + d];
    }
    for (int d = 0; d < dims; ++d) {
      Floats low = splat(INFINITY), high = -low;
      for (int v = 0; v < kLeafVectors; ++v) {
        low = lesser(block[d * kLeafVectors + v], low), high = greater(block[d * kLeafVectors + v], high);
      }
      set_bounds(levels[0], leaf, dims, d, low, high);
    }
    levels[0].first[leaf / kLanes][leaf % kLanes] = *std::min_element(rows, rows + kLeafSize);
  }

  while (levels.back().first.size() > 1) {
    const Level& below = levels.back();
    Level level = empty_level(below.first.size(), dims);
    for (size_t child = 0; child < below.first.size(); ++child) {
      const Floats* bounds = &below.bounds[child * dims * 2];
      for (int d = 0; d < dims; ++d) set_bounds(level, child, dims, d, bounds[2 * d], bounds[2 * d + 1]);
      level.first[child / kLanes][child % kLanes] = lowest(below.first[child])[0];
    }
    levels.push_back(std::move(level));
  }
}
