// Voxels are numbered as their first points arrive, through a hash table sized by the cloud and not by the grid.
#include <algorithm>

#include "common/voxel_grid.h"
#include "cpu/bind.h"
#include "cpu/simd.h"

namespace {

constexpr int kChunk = 1024;

// The cells of a run of points, computed in vectors, and which of them are in range.
struct Chunk {
  int32_t x[kChunk], y[kChunk], z[kChunk];
  uint32_t slot[kChunk];
  int32_t inside[kChunk + kLanes];
  int inside_count = 0;

  template <class T> Chunk(const Strided<T>& points, int64_t start, int size, const VoxelGrid<T>& grid, int bits) {
    T xs[kChunk], ys[kChunk], zs[kChunk];
    const auto xyz = points.view();
#pragma GCC unroll 4
    for (int i = 0; i < size; ++i) xs[i] = xyz(start + i, 0), ys[i] = xyz(start + i, 1), zs[i] = xyz(start + i, 2);
    for (int i = size; i < kChunk; ++i) xs[i] = ys[i] = zs[i] = NAN;
    for (int i = 0; i < kChunk; ++i) {
      x[i] = grid.cell(xs[i], 0), y[i] = grid.cell(ys[i], 1), z[i] = grid.cell(zs[i], 2);
      slot[i] = cell_hash(0, z[i], y[i], x[i]) >> (32 - bits);
    }
    for (int i = 0; i < kChunk; i += kLanes) {
      const unsigned lanes = lane_bits((load(x + i) | load(y + i) | load(z + i)) >= 0);
      store_selected(inside + inside_count, kLaneNumbers + i, lanes);
      inside_count += __builtin_popcount(lanes);
    }
  }
};

// Fills the outputs for one cloud, with its voxels numbered from `first`, and returns how many there are.
template <class T>
int32_t voxelize_cloud(const Strided<T>& points, int64_t cloud, int64_t begin, int64_t end, const VoxelGrid<T> grid,
                       int64_t first, int64_t* coords, int64_t* point_voxel, int64_t* counts) {
  int bits = 4;
  while (int64_t(1) << bits < 2 * (end - begin)) ++bits;
  std::vector<int32_t> table(size_t(1) << bits, -1);
  const size_t last_slot = table.size() - 1;
  int32_t found = 0;
  for (int64_t start = begin; start < end; start += kChunk) {
    const int size = std::min<int64_t>(kChunk, end - start);
    const Chunk chunk(points, start, size, grid, bits);
    std::fill_n(point_voxel + start, size, -1);
    for (int at = 0; at < chunk.inside_count; ++at) {
      __builtin_prefetch(&table[chunk.slot[chunk.inside[std::min(at + 24, chunk.inside_count - 1)]]]);
      const int i = chunk.inside[at];
      const int64_t x = chunk.x[i], y = chunk.y[i], z = chunk.z[i];
      // Whether a point opens a voxel is a coin toss, too costly to branch on. So the next voxel is always drafted,
      // and an empty slot stands for it.
      int64_t* draft = coords + 4 * size_t(found);
      draft[0] = cloud, draft[1] = z, draft[2] = y, draft[3] = x;
      counts[found] = 0;
      for (size_t slot = chunk.slot[i];; slot = (slot + 1) & last_slot) {
        const int32_t held = table[slot], empty = held >> 31, voxel = held ^ ((held ^ found) & empty);
        const int64_t* cell = coords + 4 * size_t(voxel);
        if ((cell[1] ^ z) | (cell[2] ^ y) | (cell[3] ^ x)) continue;
        table[slot] = voxel;
        found -= empty;
        ++counts[voxel];
        point_voxel[start + i] = first + voxel;
        break;
      }
    }
  }
  return found;
}

template <class T>
void voxelize(const Strided<T>& points, const In<int64_t, 1>& offsets, const In<double, 2>& spec, int64_t max_points,
              int64_t max_voxels, const Out<int64_t, 2>& coords, const Out<int64_t, 1>& point_voxel,
              const Out<int64_t, 1>& counts, const Out<int64_t, 1>& totals, int) {
  check_offsets("offsets", offsets, points.shape(0));
  const VoxelGrid<T> grid(spec.data());
  int64_t *voxel_of = point_voxel.data(), *count_of = counts.data();
  int64_t voxels = 0, dropped_points = 0, dropped_voxels = 0;
  for (size_t b = 0; b + 1 < offsets.size(); ++b) {
    const int64_t begin = offsets(b), end = offsets(b + 1), first = voxels;
    const int64_t found =
        voxelize_cloud(points, b, begin, end, grid, first, coords.data() + 4 * first, voxel_of, count_of + first);
    voxels += std::min(found, max_voxels);
    dropped_voxels += found - (voxels - first);
    if (found <= max_voxels && end - begin <= max_points) continue;
    // Backwards, so that the first to arrive stay.
    for (int64_t i = end - 1; i >= begin; --i) {
      const int64_t voxel = voxel_of[i];
      if (voxel < 0 || (voxel < voxels && count_of[voxel] <= max_points)) continue;
      --count_of[voxel], ++dropped_points, voxel_of[i] = -1;
    }
  }
  totals(0) = voxels, totals(1) = dropped_points, totals(2) = dropped_voxels;
}

// A counting sort: `rows` lists each voxel's points in turn, in rising order.
void group_by_voxel(const In<int64_t, 1>& point_voxel, const In<int64_t, 1>& offsets, const Out<int64_t, 1>& rows,
                    int) {
  const int64_t voxels = offsets.size() - 1, points = point_voxel.size(), room = rows.size();
  std::vector<int64_t> next(offsets.data(), offsets.data() + voxels);
  for (int64_t i = 0; i < points; ++i) {
    const int64_t voxel = point_voxel.data()[i];
    if (voxel < 0) continue;
    if (voxel >= voxels || next[voxel] < 0 || next[voxel] >= room)
      throw std::invalid_argument("point_voxel and counts disagree.");
    rows.data()[next[voxel]++] = i;
  }
}

}  // namespace

KERNELS(m) {
  def_kernel(m, "voxelize", voxelize<float>);
  def_kernel(m, "voxelize", voxelize<double>);
  def_kernel(m, "group_by_voxel", group_by_voxel);
}
