#pragma once

#include "common/portable.h"

// Cells are computed in the points' own precision, as torch and spconv would compute them.
template <class T> struct VoxelGrid {
  T low[3], high[3], size[3], last[3];

  // `spec` is [4, 3]: the range's low corner, its high corner, the voxel's size, and the cells along x, y and z.
  PORTABLE explicit VoxelGrid(const double* spec) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = spec[axis], high[axis] = spec[3 + axis], size[axis] = spec[6 + axis], last[axis] = spec[9 + axis] - 1;
    }
  }

  // -1 outside [low, high), and for NaN. Rounding can carry a point just below `high` one cell too far, hence `last`.
  PORTABLE int32_t cell(T value, int axis) const {
    const bool inside = (value >= low[axis]) & (value < high[axis]);
    return int32_t(inside ? lesser((value - low[axis]) / size[axis], last[axis]) : T(-1));
  }
};

// Its high bits are the well mixed ones.
PORTABLE uint32_t cell_hash(uint32_t cloud, uint32_t z, uint32_t y, uint32_t x) {
  const uint32_t sum = x * 0x9E3779B1u + y * 0x85EBCA77u + z * 0xC2B2AE3Du + cloud * 0x27D4EB2Fu;
  return (sum ^ sum >> 15) * 0x2C1B3C6Du;
}
