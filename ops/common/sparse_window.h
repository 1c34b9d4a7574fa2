// A convolution's window over two grids. A cell's key is its index in a [clouds, z, y, x] array.
#pragma once

#include "common/portable.h"

struct Cell {
  int64_t cloud, at[3];
};

PORTABLE Cell cell_of(int64_t key, const int64_t* grid) {
  Cell cell;
  for (int axis = 2; axis >= 0; --axis) cell.at[axis] = key % grid[axis], key /= grid[axis];
  cell.cloud = key;
  return cell;
}

// The layout of a [5, 3] tensor, each row along z, y, x.
struct SparseWindow {
  int64_t in_grid[3], out_grid[3], kernel[3], stride[3], padding[3];

  // Where along `axis` the output at `at` reads with step `step` of its window. It may lie off the grid.
  PORTABLE int64_t source(int axis, int64_t at, int64_t step) const { return at * stride[axis] - padding[axis] + step; }

  // Calls `visit(key)` for each output cell whose window holds the input cell `key`, in rising order.
  template <class Visit> PORTABLE void for_outputs(int64_t key, Visit visit) const {
    const Cell cell = cell_of(key, in_grid);
    int64_t first[3], last[3];
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t padded = cell.at[axis] + padding[axis];
      first[axis] = ceil_div(greater<int64_t>(padded - kernel[axis] + 1, 0), stride[axis]);
      last[axis] = lesser(padded / stride[axis], out_grid[axis] - 1);
    }
    for (int64_t z = first[0]; z <= last[0]; ++z) {
      for (int64_t y = first[1]; y <= last[1]; ++y) {
        const int64_t line = ((cell.cloud * out_grid[0] + z) * out_grid[1] + y) * out_grid[2];
        for (int64_t x = first[2]; x <= last[2]; ++x) visit(line + x);
      }
    }
  }

  // The key of x = 0 on the line that `cell` reads with steps `dz` and `dy`, or -1 off the grid.
  PORTABLE int64_t source_line(const Cell& cell, int64_t dz, int64_t dy) const {
    const int64_t z = source(0, cell.at[0], dz), y = source(1, cell.at[1], dy);
    if (z < 0 || z >= in_grid[0] || y < 0 || y >= in_grid[1]) return -1;
    return ((cell.cloud * in_grid[0] + z) * in_grid[1] + y) * in_grid[2];
  }
};
