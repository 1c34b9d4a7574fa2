// Neighbours within a radius. Hits gather in a buffer; whenever it fills, only the best stay, and the worst of those
// becomes a bound that prunes the rest of the search. So a crowded ball costs little more than a full one.
#include <algorithm>

#include "cpu/bind.h"
#include "cpu/point_tree.h"

namespace {

// Squared radii. A point at distance 0 is a hit in every shell.
struct Shell {
  float inner, outer;

  Ints holds(Floats distance) const { return ((distance >= inner) & (distance < outer)) | (distance == 0); }
  Ints reaches(Floats box_distance) const { return (box_distance < outer) | (box_distance == 0); }
};

// The hits with the lowest indices, which a bitmap of the cloud puts in order without a comparison.
class FirstHits {
 public:
  FirstHits(int64_t wanted, int64_t points)
      : wanted_(wanted), room_(4 * wanted + 128), hits_(room_ + kLanes), words_(points / 64 + 1), groups_(points / 4096 + 1) {}

  int64_t find(const PointTree& tree, const float* center, Shell shell) {
    int64_t count = 0;
    Ints bound = splat(kNoPoint);
    int32_t* hits = hits_.data();
    tree.search(
        center, [&](Floats box_distance, Ints first) { return shell.reaches(box_distance) & (first < bound); },
        [&](Floats distance, Ints index) {
          const unsigned lanes = lane_bits(shell.holds(distance) & (index < bound));
          store_selected(hits + count, index, lanes);
          count += __builtin_popcount(lanes);
          if (count < room_) return;
          count = keep_best(count);
          bound = splat(hits[count - 1]);
        });
    return keep_best(count);
  }

  const int32_t* hits() const { return hits_.data(); }

 private:
  int64_t keep_best(int64_t count) {
    uint32_t low = kNoPoint;
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t index = hits_[i];
      words_[index / 64] |= 1ull << index % 64;
      groups_[index / 4096] |= 1ull << index / 64 % 64;
      low = std::min(low, index);
    }
    int64_t sorted = 0;
    for (size_t group = low / 4096; sorted < count; ++group) {
      for (uint64_t used = std::exchange(groups_[group], 0); used; used &= used - 1) {
        const size_t word = group * 64 + __builtin_ctzll(used);
        for (uint64_t bits = std::exchange(words_[word], 0); bits; bits &= bits - 1) {
          hits_[sorted++] = word * 64 + __builtin_ctzll(bits);
        }
      }
    }
    return std::min(count, wanted_);
  }

  int64_t wanted_, room_;
  std::vector<int32_t> hits_;
  std::vector<uint64_t> words_, groups_;  // a bit per point, and a bit per word
};

// The nearest hits. Squared distances are kept as their bits, which sort the same way.
class NearestHits {
 public:
  NearestHits(int64_t wanted, int64_t)
      : wanted_(wanted), room_(2 * wanted + 32), hits_(room_ + 2 * kLanes), distances_(hits_.size()), keys_(hits_.size()) {}

  int64_t find(const PointTree& tree, const float* center, Shell shell) {
    int64_t count = 0;
    Floats bound = splat(INFINITY);
    Ints bound_index = splat(kNoPoint);
    int32_t *hits = hits_.data(), *distances = distances_.data();
    const auto better = [&](Floats distance, Ints index) {
      return (distance < bound) | ((distance == bound) & (index < bound_index));
    };
    tree.search(
        center, [&](Floats box_distance, Ints first) { return shell.reaches(box_distance) & better(box_distance, first); },
        [&](Floats distance, Ints index) {
          const unsigned lanes = lane_bits(shell.holds(distance) & better(distance, index));
          store_selected(hits + count, index, lanes);
          store_selected(distances + count, Ints(distance), lanes);
          count += __builtin_popcount(lanes);
          if (count < room_) return;
          count = keep_best(count);
          bound = Floats(splat(distances[count - 1]));
          bound_index = splat(hits[count - 1]);
        });
    return keep_best(count);
  }

  const int32_t* hits() const { return hits_.data(); }

 private:
  int64_t keep_best(int64_t count) {
    for (int64_t i = 0; i < count; ++i) keys_[i] = int64_t(distances_[i]) << 32 | hits_[i];
    std::sort(keys_.begin(), keys_.begin() + count);
    count = std::min(count, wanted_);
    for (int64_t i = 0; i < count; ++i) distances_[i] = keys_[i] >> 32, hits_[i] = int32_t(keys_[i]);
    return count;
  }

  int64_t wanted_, room_;
  std::vector<int32_t> hits_, distances_;
  std::vector<int64_t> keys_;
};

template <class Hits>
void query(const In<float, 2>& xyz, const int64_t* offsets, const In<float, 2>& centers, const int64_t* center_offsets,
           int64_t clouds, Shell shell, const Out<int64_t, 2>& neighbors, int threads) {
  const int64_t rows = neighbors.shape(0), wanted = neighbors.shape(1);
  std::vector<PointTree> trees(clouds);
#pragma omp parallel num_threads(threads) if (rows > 64)
  {
#pragma omp for schedule(dynamic)
    for (int64_t b = 0; b < clouds; ++b) trees[b] = PointTree(xyz.data() + 3 * offsets[b], offsets[b + 1] - offsets[b], 3);

    Hits search(wanted, xyz.shape(0));
#pragma omp for schedule(dynamic, 64) nowait
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t b = cloud_of(center_offsets, clouds, row), begin = offsets[b];
      const int64_t count = search.find(trees[b], centers.data() + 3 * row, shell);
      int64_t* out = neighbors.data() + row * wanted;
      std::transform(search.hits(), search.hits() + count, out, [=](int32_t hit) { return begin + hit; });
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
  const auto run = nearest ? query<NearestHits> : query<FirstHits>;
  run(xyz, offsets.data(), centers, center_offsets.data(), offsets.size() - 1, shell, neighbors, threads);
}

}  // namespace

KERNELS(m) { def_kernel(m, "ball_query", ball_query); }
