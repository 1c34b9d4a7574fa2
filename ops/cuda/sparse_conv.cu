// Lays each output's window out as one row, for a matrix product. Rows are copied as words, whatever their type.
#include "cuda/kernel.cuh"

// `table` is [steps, outputs], and `windows` [count, steps, words] begins at output `first`. One thread per word.
KERNEL gather_windows(const int64_t* input, int64_t inputs, int64_t words, const int32_t* table, int64_t steps,
                      int64_t outputs, int64_t first, int64_t count, int64_t* windows) {
  const int64_t i = thread_index(), step = i / words % steps, output = i / words / steps;
  if (output >= count) return;
  const int64_t row = table[step * outputs + first + output];
  windows[i] = row >= 0 && row < inputs ? input[row * words + i % words] : 0;
}
