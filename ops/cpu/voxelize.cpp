// Voxels are numbered as their first points arrive, through a hash table sized by the cloud and not by the grid.
#include <algorithm>

#include "common/voxel_grid.h"
#include "cpu/bind.h"

namespace {

constexpr int kChunk = 256;  // points whose cells are computed together, in vectors

template <class T>
void voxelize(const Strided<T>& points, const In<int64_t, 1>& offsets, const In<double, 2>& spec, int64_t max_points,
              int64_t max_voxels, const Out<int64_t, 2>& coords, const Out<int64_t, 1>& point_voxel,
              const Out<int64_t, 1>& counts, const Out<int64_t, 1>& totals, int) {
  check_offsets("offsets", offsets, points.shape(0));
  const VoxelGrid<T> grid(spec.data());
  const auto xyz = points.view();
  int64_t voxels = 0, dropped_points = 0, dropped_voxels = 0;
  std::vector<int32_t> table;
  for (size_t b = 0; b + 1 < offsets.size(); ++b) {
    const int64_t begin = offsets(b), end = offsets(b + 1);
    int bits = 4;
    while (int64_t(1) << bits < 2 * (end - begin)) ++bits;
    table.assign(size_t(1) << bits, -1);
    int64_t *cloud_coords = coords.data() + 4 * voxels, *cloud_counts = counts.data() + voxels;
    int32_t found = 0;
    for (int64_t start = begin; start < end; start += kChunk) {
      const int size = std::min<int64_t>(kChunk, end - start);
      int32_t cells[3][kChunk];
      for (int axis = 0; axis < 3; ++axis) {
        T values[kChunk];
        for (int i = 0; i < size; ++i) values[i] = xyz(start + i, axis);
        for (int i = 0; i < size; ++i) cells[axis][i] = grid.cell(values[i], axis);
      }
      for (int i = 0; i < size; ++i) {
        const int64_t x = cells[0][i], y = cells[1][i], z = cells[2][i];
        point_voxel.data()[start + i] = -1;
        if ((x | y | z) < 0) continue;
        size_t slot = (x * 0x9E3779B97F4A7C15ull + y * 0xC2B2AE3D27D4EB4Full + z * 0x165667B19E3779F9ull) >> (64 - bits);
        int32_t voxel;
        for (; (voxel = table[slot]) >= 0; slot = (slot + 1) & (table.size() - 1)) {
          const int64_t* at = cloud_coords + 4 * int64_t(voxel);
          if (at[1] == z && at[2] == y && at[3] == x) break;
        }
        if (voxel < 0) {
          voxel = table[slot] = found++;
          int64_t* at = cloud_coords + 4 * int64_t(voxel);
          at[0] = b, at[1] = z, at[2] = y, at[3] = x;
          cloud_counts[voxel] = 0;
        }
        if (voxel >= max_voxels || cloud_counts[voxel] >= max_points) {
          ++dropped_points;
          continue;
        }
        ++cloud_counts[voxel];
        point_voxel.data()[start + i] = voxels + voxel;
      }
    }
    voxels += std::min<int64_t>(found, max_voxels);
    dropped_voxels += std::max<int64_t>(found - max_voxels, 0);
  }
  totals(0) = voxels, totals(1) = dropped_points, totals(2) = dropped_voxels;
}

// A counting sort: `rows` lists each voxel's points in turn, in rising order.
void group_by_voxel(const In<int64_t, 1>& point_voxel, const In<int64_t, 1>& offsets, const Out<int64_t, 1>& rows, int) {
  const int64_t voxels = offsets.size() - 1, points = point_voxel.size(), room = rows.size();
  std::vector<int64_t> next(offsets.data(), offsets.data() + voxels);
  for (int64_t i = 0; i < points; ++i) {
    const int64_t voxel = point_voxel.data()[i];
    if (voxel < 0) continue;
    if (voxel >= voxels || next[voxel] < 0 || next[voxel] >= room) throw std::invalid_argument("point_voxel and counts disagree.");
    rows.data()[next[voxel]++] = i;
  }
}

}  // namespace

KERNELS(m) {
  def_kernel(m, "voxelize", voxelize<float>);
  def_kernel(m, "voxelize", voxelize<double>);
  def_kernel(m, "group_by_voxel", group_by_voxel);
}
