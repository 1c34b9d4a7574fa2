// One thread per point. Points find their voxel's leader, its first point, through a hash table. A running count of
// the leaders then numbers the voxels as the CPU does, whatever order the threads ran in.
#include "common/voxel_grid.h"
#include "cuda/kernel.cuh"

// `cells` is [total, 4]: cloud, z, y, x.
#define FIND_CELLS(T)                                                                                            \
  KERNEL find_cells_##T(const T* points, int64_t total, int64_t columns, const int64_t* offsets, int64_t clouds, \
                        const double* spec, int32_t* cells) {                                                    \
    const int64_t i = thread_index();                                                                            \
    if (i >= total) return;                                                                                      \
    const VoxelGrid<T> grid(spec);                                                                               \
    cells[4 * i] = cloud_of(offsets, clouds, i);                                                                 \
    for (int axis = 0; axis < 3; ++axis) cells[4 * i + 3 - axis] = grid.cell(points[i * columns + axis], axis);  \
  }

FIND_CELLS(float)
FIND_CELLS(double)

// `table` has 2^bits slots of -1 and one more that stays -1, for the points out of range. It ends up holding the
// leaders, and `slots` says where each point's is.
KERNEL elect_leaders(const int32_t* cells, int64_t total, int64_t bits, int32_t* table, int64_t* slots) {
  const int64_t i = thread_index(), size = int64_t(1) << bits;
  if (i >= total) return;
  const int32_t* cell = cells + 4 * i;
  int64_t slot = size;
  if ((cell[1] | cell[2] | cell[3]) >= 0) {
    for (slot = cell_hash(cell[0], cell[1], cell[2], cell[3]) >> (32 - bits);; slot = (slot + 1) & (size - 1)) {
      const int64_t holder = atomicCAS(&table[slot], -1, int32_t(i));
      if (holder < 0) break;
      const int32_t* other = cells + 4 * holder;
      if (other[0] == cell[0] && other[1] == cell[1] && other[2] == cell[2] && other[3] == cell[3]) {
        atomicMin(&table[slot], int32_t(i));
        break;
      }
    }
  }
  slots[i] = slot;
}

// `numbers` [total + 1] counts the leaders of kept voxels before each point. `counts` starts at 0.
KERNEL fill_voxels(const int32_t* cells, int64_t total, const int32_t* leaders, const int64_t* numbers, int64_t* coords,
                   int64_t* point_voxel, int64_t* counts) {
  const int64_t i = thread_index();
  if (i >= total) return;
  const int64_t leader = leaders[i];
  const int64_t voxel = leader >= 0 && numbers[leader + 1] > numbers[leader] ? numbers[leader] : -1;
  point_voxel[i] = voxel;
  if (voxel < 0) return;
  atomicAdd(reinterpret_cast<unsigned long long*>(&counts[voxel]), 1ull);
  if (leader != i) return;
  for (int column = 0; column < 4; ++column) coords[4 * voxel + column] = cells[4 * i + column];
}
