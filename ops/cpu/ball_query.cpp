// Neighbours within a radius. Hits gather in a buffer; whenever it fills, only the best stay, and the worst of those
// becomes a bound that prunes the rest of the search, so a crowded ball costs little more than a full one.
#include <algorithm>
#include <functional>

#include "cpu/bind.h"
#include "cpu/point_tree.h"

namespace {

// Squared radii. A point at distance 0 is a hit in every shell.
struct Shell {
  float inner, outer;

  Ints holds(Floats distance) const { return ((distance >= inner) & (distance < outer)) | (distance == 0); }
  Ints reaches(Floats box_distance) const { return (box_distance < outer) | (box_distance == 0); }
};

// Hits rank by a key and then by their index. The key is the index itself or, for the nearest, the bits of the squared
// distance, which sort as the distance does.
template <bool Nearest> class Hits {
 public:
  explicit Hits(int64_t wanted)
      : wanted_(wanted),
        room_(3 * wanted + 64),
        keys_(room_ + 2 * kLanes),
        indices_(keys_.size()),
        sorted_(keys_.size()) {}

  // Returns how many there are, up to the number wanted. `index` then gives them, best first.
  int64_t find(const PointTree& tree, const float* center, Shell shell) {
    int64_t count = 0;
    Ints bound_key = splat(kNoPoint), bound_index = bound_key;
    int32_t *keys = keys_.data(), *indices = indices_.data();
    const auto within_bound = [&](Floats distance, Ints index) {
      return Nearest ? precedes(Ints(distance), index, bound_key, bound_index) : index < bound_key;
    };
    tree.search<Nearest>(
        center,
        [&](Floats box_distance, Ints first) {
          return shell.reaches(box_distance) & within_bound(box_distance, first);
        },
        [&](Floats distance, Ints index) {
          const unsigned lanes = lane_bits(shell.holds(distance) & within_bound(distance, index));
          store_selected(keys + count, Nearest ? Ints(distance) : index, lanes);
          if (Nearest) store_selected(indices + count, index, lanes);
          count += __builtin_popcount(lanes);
          if (count < room_) return;
          const Bound bound = thin_out(count);
          count = bound.count, bound_key = splat(bound.key), bound_index = splat(bound.index);
        });
    if (count > wanted_ + 2 * kLanes) count = thin_out(count).count;
    sort(count);
    return std::min(count, wanted_);
  }

  int32_t index(int64_t rank) const { return int32_t(sorted_[rank]); }

 private:
  // A hit beyond the bound cannot be among the best.
  struct Bound {
    int64_t count;
    int32_t key, index;
  };

  static Ints precedes(Ints key, Ints index, Ints other_key, Ints other_index) {
    return Nearest ? key + (index < other_index) < other_key : key < other_key;
  }

  const int32_t* indices() const { return Nearest ? indices_.data() : keys_.data(); }

  // Keeps the best hits, at least as many as are wanted and only a few more, by bisecting for a key that parts them.
  Bound thin_out(int64_t count) {
    int32_t* keys = keys_.data();
    int32_t low = 0, high = 0;  // too few keys are below `low`; enough are below `high`
    for (int64_t i = 0; i < count; ++i) high = greater(high, keys[i] + 1);
    store(keys + count, splat(kNoPoint));
    for (int64_t below_high = count; below_high > wanted_ + kLanes;) {
      if (high - low == 1) return cut_among_ties(count);
      const int32_t middle = low + (high - low) / 2;
      Ints below{};
      for (int64_t i = 0; i < count; i += kLanes) below -= load(keys + i) < middle;
      const int32_t total = across_lanes(below, std::plus<>())[0];
      const bool enough = total >= wanted_;
      low = enough ? low : middle, high = enough ? middle : high, below_high = enough ? total : below_high;
    }
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i += kLanes) {
      const Ints key = load(keys + i);
      const unsigned lanes = lane_bits(key < high);
      store_selected(keys + kept, key, lanes);
      if (Nearest) store_selected(&indices_[kept], load(&indices_[i]), lanes);
      kept += __builtin_popcount(lanes);
    }
    return {kept, high, 0};
  }

  Bound cut_among_ties(int64_t count) {
    sort(count);
    for (int64_t i = 0; i < wanted_; ++i) keys_[i] = sorted_[i] >> 32, indices_[i] = index(i);
    return {wanted_, keys_[wanted_ - 1], indices_[wanted_ - 1]};
  }

  // Into `sorted_`. Up to a few hundred, counting each hit's betters in vectors beats a sort's mispredicted branches.
  void sort(int64_t count) {
    const int32_t *keys = keys_.data(), *index = indices();
    const auto packed = [&](int64_t i) { return int64_t(keys[i]) << 32 | index[i]; };
    if (count > 256) {
      for (int64_t i = 0; i < count; ++i) sorted_[i] = packed(i);
      return std::sort(sorted_.begin(), sorted_.begin() + count);
    }
    int32_t ranks[256];
    for (int64_t i = 0; i < count; i += kLanes) {
      const Ints own_key = load(keys + i), own_index = load(index + i);
      Ints rank{};
      for (int64_t j = 0; j < count; ++j) rank -= precedes(splat(keys[j]), splat(index[j]), own_key, own_index);
      store(ranks + i, rank);
    }
    for (int64_t i = 0; i < count; ++i) sorted_[ranks[i]] = packed(i);
  }

  int64_t wanted_, room_;
  std::vector<int32_t> keys_, indices_;
  std::vector<int64_t> sorted_;  // a key above an index
};

template <bool Nearest>
void query(const In<float, 2>& xyz, const int64_t* offsets, const In<float, 2>& centers, const int64_t* center_offsets,
           int64_t clouds, Shell shell, const Out<int64_t, 2>& neighbors, int threads) {
  const int64_t rows = neighbors.shape(0), wanted = neighbors.shape(1);
  std::vector<PointTree> trees(clouds);
#pragma omp parallel num_threads(threads) if (rows > 64)
  {
#pragma omp for schedule(dynamic)
    for (int64_t b = 0; b < clouds; ++b)
      trees[b] = PointTree(xyz.data() + 3 * offsets[b], offsets[b + 1] - offsets[b], 3);

    Hits<Nearest> hits(std::min<int64_t>(wanted, xyz.shape(0)));
#pragma omp for schedule(dynamic, 64) nowait
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t b = cloud_of(center_offsets, clouds, row), begin = offsets[b];
      const int64_t count = hits.find(trees[b], centers.data() + 3 * row, shell);
      int64_t* out = neighbors.data() + row * wanted;
      for (int64_t rank = 0; rank < count; ++rank) out[rank] = begin + hits.index(rank);
      std::fill(out + count, out + wanted, -1);
    }
  }
}

void ball_query(const In<float, 2>& xyz, const In<int64_t, 1>& offsets, const In<float, 2>& centers,
                const In<int64_t, 1>& center_offsets, double min_radius, double radius, bool nearest,
                const Out<int64_t, 2>& neighbors, int threads) {
  check_offsets("offsets", offsets, xyz.shape(0));
  check_offsets("center_offsets", center_offsets, centers.shape(0));
  check_finite("xyz", xyz);
  check_finite("centers", centers);
  const Shell shell{float(min_radius * min_radius), float(radius * radius)};
  const auto run = nearest ? query<true> : query<false>;
  run(xyz, offsets.data(), centers, center_offsets.data(), offsets.size() - 1, shell, neighbors, threads);
}

}  // namespace

KERNELS(m) { def_kernel(m, "ball_query", ball_query); }
