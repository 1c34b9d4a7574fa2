// The sparse half of kernel point convolution. A neighbour lies within reach of one or two kernel points out of 15, so
// each centre first lists those pairs, and only they touch the features.
#include <algorithm>

#include "cpu/bind.h"
#include "cpu/neighbor_table.h"
#include "cpu/simd.h"

namespace {

constexpr int64_t kParallelRows = 64;

struct Geometry {
  const float *xyz, *centers, *kernels;
  NeighborTable table;
  int64_t size;  // points in a kernel
  bool shared;   // one kernel serves all centres

  Geometry(const In<float, 2>& points, const In<float, 2>& middles, const In<int64_t, 2>& neighbors,
           const In<float, 3>& kernel_points)
      : xyz(points.data()),
        centers(middles.data()),
        kernels(kernel_points.data()),
        table(neighbors, points.shape(0)),
        size(kernel_points.shape(1)),
        shared(kernel_points.shape(0) == 1) {}

  const float* kernel(int64_t row) const { return kernels + (shared ? 0 : 3 * size * row); }
  float offset(int64_t row, int64_t point, int axis) const { return xyz[3 * point + axis] - centers[3 * row + axis]; }
};

// One thread's workspace: a centre's kernel, a kernel point in each lane, and the pairs within reach.
class Pairs {
 public:
  std::vector<int32_t> points, slots;  // of each pair: the neighbour, and the kernel point
  std::vector<float> influences;

  explicit Pairs(const Geometry& geometry)
      : points(geometry.size * geometry.table.width + kLanes),
        slots(points.size()),
        influences(points.size()),
        geometry_(geometry),
        vectors_(ceil_div(geometry.size, kLanes)),
        kernel_(3 * vectors_, splat(INFINITY)) {
    if (geometry.shared) load_kernel(0);
  }

  // Calls `visit(point, vector number, squared distances)` for the neighbours numbered `first` up to `last`.
  template <class Visit> void measure(int64_t row, int64_t first, int64_t last, Visit visit) {
    if (!geometry_.shared) load_kernel(row);
    const Floats* kernel = kernel_.data();
    const int vectors = vectors_;
    geometry_.table.for_each(row, [&](int64_t point) {
      if (point < first || point >= last) return;
      const float x = geometry_.offset(row, point, 0), y = geometry_.offset(row, point, 1),
                  z = geometry_.offset(row, point, 2);
      for (int v = 0; v < vectors; ++v) {
        const Floats dx = x - kernel[3 * v], dy = y - kernel[3 * v + 1], dz = z - kernel[3 * v + 2];
        visit(int32_t(point), v, dx * dx + dy * dy + dz * dz);
      }
    });
  }

  // Lists the pairs closer than `extent`, and returns how many there are.
  int64_t find(int64_t row, float extent, int64_t first = 0, int64_t last = INT64_MAX) {
    int64_t count = 0;
    int32_t *point_of = points.data(), *slot_of = slots.data();
    float* influence = influences.data();
    measure(row, first, last, [&](int32_t point, int v, Floats distance) {
      const unsigned lanes = lane_bits(distance < extent * extent);
      store(point_of + count, splat(point));
      store_selected(slot_of + count, kLaneNumbers + v * kLanes, lanes);
      store_selected(reinterpret_cast<int32_t*>(influence + count), Ints(distance), lanes);
      count += __builtin_popcount(lanes);
    });
    const float inverse = 1 / extent;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) influence[i] = 1 - sqrtf(influence[i]) * inverse;
    return count;
  }

 private:
  void load_kernel(int64_t row) {
    const float* kernel = geometry_.kernel(row);
    for (int64_t k = 0; k < geometry_.size; ++k) {
      for (int axis = 0; axis < 3; ++axis) kernel_[3 * (k / kLanes) + axis][k % kLanes] = kernel[3 * k + axis];
    }
  }

  const Geometry& geometry_;
  int vectors_;
  std::vector<Floats> kernel_;
};

void kernel_sums(const In<float, 2>& xyz, const In<float, 2>& centers, const In<int64_t, 2>& neighbors,
                 const In<float, 3>& kernel_points, double extent, const In<float, 2>& features,
                 const Out<float, 3>& sums, int threads) {
  const Geometry geometry(xyz, centers, neighbors, kernel_points);
  const int64_t rows = centers.shape(0), channels = features.shape(1);
#pragma omp parallel num_threads(threads) if (rows > kParallelRows)
  {
    Pairs pairs(geometry);
#pragma omp for schedule(dynamic, 64) nowait
    for (int64_t row = 0; row < rows; ++row) {
      float* out = sums.data() + row * geometry.size * channels;
      std::fill_n(out, geometry.size * channels, 0.f);
      for (int64_t i = 0, count = pairs.find(row, extent); i < count; ++i) {
        add_scaled(out + pairs.slots[i] * channels, features.data() + pairs.points[i] * channels, pairs.influences[i],
                   channels);
      }
    }
  }
}

// Adds to `grad_features`. Each thread owns a range of its rows, so the order of every sum is the same on any number.
void kernel_sums_backward(const In<float, 2>& xyz, const In<float, 2>& centers, const In<int64_t, 2>& neighbors,
                          const In<float, 3>& kernel_points, double extent, const In<float, 3>& grad_sums,
                          const Out<float, 2>& grad_features, int threads) {
  const Geometry geometry(xyz, centers, neighbors, kernel_points);
  const int64_t rows = centers.shape(0), points = xyz.shape(0), channels = grad_features.shape(1);
  const int parts = rows > kParallelRows ? threads : 1;
#pragma omp parallel for num_threads(parts)
  for (int part = 0; part < parts; ++part) {
    Pairs pairs(geometry);
    for (int64_t row = 0; row < rows; ++row) {
      const float* grad = grad_sums.data() + row * geometry.size * channels;
      const int64_t count = pairs.find(row, extent, points * part / parts, points * (part + 1) / parts);
      for (int64_t i = 0; i < count; ++i) {
        add_scaled(grad_features.data() + pairs.points[i] * channels, grad + pairs.slots[i] * channels,
                   pairs.influences[i], channels);
      }
    }
  }
}

// The gradient for each centre's own kernel points.
void kernel_points_backward(const In<float, 2>& xyz, const In<float, 2>& centers, const In<int64_t, 2>& neighbors,
                            const In<float, 3>& kernel_points, double extent, const In<float, 2>& features,
                            const In<float, 3>& grad_sums, const Out<float, 3>& grad_points, int threads) {
  const Geometry geometry(xyz, centers, neighbors, kernel_points);
  const int64_t rows = centers.shape(0), channels = features.shape(1), size = geometry.size;
#pragma omp parallel num_threads(threads) if (rows > kParallelRows)
  {
    Pairs pairs(geometry);
#pragma omp for schedule(dynamic, 64) nowait
    for (int64_t row = 0; row < rows; ++row) {
      float* out = grad_points.data() + row * size * 3;
      std::fill_n(out, size * 3, 0.f);
      for (int64_t i = 0, count = pairs.find(row, extent); i < count; ++i) {
        const int64_t point = pairs.points[i], k = pairs.slots[i];
        const float *feature = features.data() + point * channels,
                    *grad = grad_sums.data() + (row * size + k) * channels;
        float dot = 0, gap[3], squared = 0;
#pragma omp simd reduction(+ : dot) simdlen(kLanes)
        for (int64_t c = 0; c < channels; ++c) dot += feature[c] * grad[c];
        for (int axis = 0; axis < 3; ++axis) {
          gap[axis] = geometry.offset(row, point, axis) - geometry.kernel(row)[3 * k + axis];
          squared += gap[axis] * gap[axis];
        }
        const float pull = squared > 0 ? dot / (sqrtf(squared) * float(extent)) : 0;
        for (int axis = 0; axis < 3; ++axis) out[3 * k + axis] += pull * gap[axis];
      }
    }
  }
}

void closest_neighbors(const In<float, 2>& xyz, const In<float, 2>& centers, const In<int64_t, 2>& neighbors,
                       const In<float, 3>& kernel_points, const Out<int64_t, 2>& closest, int threads) {
  const Geometry geometry(xyz, centers, neighbors, kernel_points);
  const int64_t rows = centers.shape(0), vectors = ceil_div(geometry.size, kLanes);
#pragma omp parallel num_threads(threads) if (rows > kParallelRows)
  {
    Pairs pairs(geometry);
    std::vector<Floats> best;
    std::vector<Ints> winner;
#pragma omp for schedule(dynamic, 64) nowait
    for (int64_t row = 0; row < rows; ++row) {
      best.assign(vectors, splat(INFINITY));
      winner.assign(vectors, splat(-1));
      pairs.measure(row, 0, INT64_MAX, [&](int32_t point, int v, Floats distance) {
        winner[v] = distance < best[v] ? splat(point) : winner[v];
        best[v] = lesser(distance, best[v]);
      });
      for (int64_t k = 0; k < geometry.size; ++k)
        closest.data()[row * geometry.size + k] = winner[k / kLanes][k % kLanes];
    }
  }
}

}  // namespace

KERNELS(m) {
  def_kernel(m, "kernel_sums", kernel_sums);
  def_kernel(m, "kernel_sums_backward", kernel_sums_backward);
  def_kernel(m, "kernel_points_backward", kernel_points_backward);
  def_kernel(m, "closest_neighbors", closest_neighbors);
}
