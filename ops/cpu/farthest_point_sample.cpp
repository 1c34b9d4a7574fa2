// Exact farthest point sampling. Each child in the tree remembers its farthest point, so a new sample updates only the
// children whose box is nearer to it than that point is to the samples so far.
#include <algorithm>

#include "cpu/bind.h"
#include "cpu/point_tree.h"

namespace {

constexpr float kTaken = -1;  // the distance of a point that can no longer be chosen

// Candidates, one in each lane: a squared distance to the nearest sample, and the point that has it.
struct Farthest {
  Floats distance;
  Ints index;
};

// The best candidate, in every lane. Ties go to the lowest index.
template <int Vectors> Farthest best_of(const Floats* distances, const Ints* indices) {
  Floats distance = distances[0];
  for (int v = 1; v < Vectors; ++v) distance = greater(distance, distances[v]);
  distance = highest(distance);
  Ints index = splat(kNoPoint);
  for (int v = 0; v < Vectors; ++v) index = lesser(index, distances[v] == distance ? indices[v] : splat(kNoPoint));
  return {distance, lowest(index)};
}

// `Dims` is the number of columns, or 0 where it is known only at run time.
template <int Dims> class Sampler {
 public:
  Sampler(const float* points, int32_t count, int dims) : points_(points), dims_(dims), tree_(points, count, dims) {
    const auto unvisited = [](Ints index) { return index == kNoPoint ? splat(kTaken) : splat(INFINITY); };
    for (const Ints& index : tree_.indices) distances_.push_back(unvisited(index));
    for (const auto& level : tree_.levels) {
      auto& nodes = farthest_.emplace_back();
      for (const Ints& first : level.first) nodes.push_back({unvisited(first), first});
    }
  }

  // Adds a sample, and returns the point that is now farthest from all of them.
  int32_t take(int32_t index) {
    sample_ = index;
    point_ = points_ + size_t(index) * dims();
    return update_node(tree_.top(), 0).index[0];
  }

 private:
  int dims() const { return Dims ? Dims : dims_; }

  Farthest update_node(int level, size_t node) {
    Farthest children = farthest_[level][node];
    const Ints touched =
        (tree_.box_distances(level, node, point_, dims()) < children.distance) | (children.index == sample_);
    for (unsigned lanes = lane_bits(touched); lanes; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      const size_t child = node * kLanes + lane;
      const Farthest best = level ? update_node(level - 1, child) : update_leaf(child);
      const Ints here = kLaneNumbers == lane;
      children = {here ? best.distance : children.distance, here ? best.index : children.index};
    }
    farthest_[level][node] = children;
    return best_of<1>(&children.distance, &children.index);
  }

  Farthest update_leaf(size_t leaf) {
    const Floats* column = &tree_.columns[leaf * dims() * kLeafVectors];
    const Ints* indices = &tree_.indices[leaf * kLeafVectors];
    Floats* distances = &distances_[leaf * kLeafVectors];
    Floats sums[kLeafVectors] = {};
    for (int d = 0; d < dims(); ++d, column += kLeafVectors) {
      for (int v = 0; v < kLeafVectors; ++v) {
        const Floats gap = column[v] - point_[d];
        sums[v] += gap * gap;
      }
      // A partial sum is a lower bound: stop once no point can come nearer.
      if (d % 8 == 7) {
        Ints nearer{};
        for (int v = 0; v < kLeafVectors; ++v) nearer |= sums[v] < distances[v];
        if (!lane_bits(nearer)) break;
      }
    }
    for (int v = 0; v < kLeafVectors; ++v) {
      distances[v] = indices[v] == sample_ ? splat(kTaken) : lesser(sums[v], distances[v]);
    }
    return best_of<kLeafVectors>(distances, indices);
  }

  const float* points_;
  int dims_;
  PointTree tree_;
  std::vector<Floats> distances_;                // beside tree_.indices
  std::vector<std::vector<Farthest>> farthest_;  // beside tree_.levels
  int32_t sample_ = 0;
  const float* point_ = nullptr;
};

template <int Dims>
void sample_cloud(const In<float, 2>& points, int64_t begin, int64_t end, int64_t count, int64_t* out) {
  const int dims = points.shape(1);
  Sampler<Dims> sampler(points.data() + begin * dims, end - begin, dims);
  const int64_t taken = std::min(count, end - begin);
  int32_t next = 0;
  for (int64_t i = 0; i < taken; ++i) {
    out[i] = begin + next;
    next = sampler.take(next);
  }
  std::fill(out + taken, out + count, -1);
}

void farthest_point_sample(const In<float, 2>& points, const In<int64_t, 1>& offsets, const Out<int64_t, 2>& samples,
                           int threads) {
  check_offsets("offsets", offsets, points.shape(0));
  check_finite(points.shape(1) == 3 ? "xyz" : "xyz and features", points);
  const int64_t clouds = samples.shape(0), count = samples.shape(1);
  const auto sample = points.shape(1) == 3 ? sample_cloud<3> : sample_cloud<0>;
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (clouds > 1)
  for (int64_t b = 0; b < clouds; ++b) sample(points, offsets(b), offsets(b + 1), count, samples.data() + b * count);
}

}  // namespace

KERNELS(m) { def_kernel(m, "farthest_point_sample", farthest_point_sample); }
