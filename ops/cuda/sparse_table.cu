// Neighbours are found by bisection of the sorted keys. `geometry` holds a SparseWindow.
#include "common/sparse_window.h"
#include "cuda/kernel.cuh"

// One thread per input. `reached` [inputs, most] starts at -1.
KERNEL list_outputs(const int64_t* keys, int64_t inputs, const int64_t* geometry, int64_t most, int64_t* reached) {
  if (thread_index() >= inputs) return;
  int64_t count = 0;
  reinterpret_cast<const SparseWindow*>(geometry)->for_outputs(keys[thread_index()], [&](int64_t key) {
    if (count < most) reached[thread_index() * most + count++] = key;
  });
}

// One thread per entry of `table` [steps, outputs].
KERNEL find_neighbors(const int64_t* in_keys, int64_t inputs, const int64_t* out_keys, int64_t outputs, int64_t steps,
                      const int64_t* geometry, int32_t* table) {
  if (thread_index() >= steps * outputs) return;
  const SparseWindow& window = *reinterpret_cast<const SparseWindow*>(geometry);
  const Cell cell = cell_of(out_keys[thread_index() % outputs], window.out_grid);
  const Cell step = cell_of(thread_index() / outputs, window.kernel);
  const int64_t line = window.source_line(cell, step.at[0], step.at[1]), x = window.source(2, cell.at[2], step.at[2]);
  int64_t low = 0, high = line >= 0 && x >= 0 && x < window.in_grid[2] ? inputs : 0;
  table[thread_index()] = -1;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (in_keys[middle] == line + x) table[thread_index()] = middle;
    if (in_keys[middle] < line + x) low = middle + 1;
    else high = middle;
  }
}
