// How a kernel reaches Python. Its arguments are those of the op of the same name, then the thread count.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "common/portable.h"

namespace nb = nanobind;

// Contiguous arrays that a kernel reads or writes, and one that it reads as `array(row, column)` with any strides.
template <class T, int Dims> using In = nb::ndarray<const T, nb::ndim<Dims>, nb::c_contig, nb::device::cpu>;
template <class T, int Dims> using Out = nb::ndarray<T, nb::ndim<Dims>, nb::c_contig, nb::device::cpu>;
template <class T> using Strided = nb::ndarray<const T, nb::ndim<2>, nb::device::cpu>;

inline std::vector<void (*)(nb::module_&)>& binders() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

// Once per file: `KERNELS(m) { def_kernel(m, "name", function); }`. A name may be defined once per element type.
#define KERNELS(m)                                                                      \
  static void bind_kernels(nb::module_&);                                               \
  [[maybe_unused]] static const bool bound = (binders().push_back(bind_kernels), true); \
  static void bind_kernels(nb::module_& m)

template <class Kernel, size_t... I>
void def_kernel(nb::module_& m, const char* name, Kernel kernel, std::index_sequence<I...>) {
  // Without noconvert, an output of the wrong type or layout is silently copied and the writes are lost.
  m.def(name, kernel, ((void)I, nb::arg().noconvert())..., nb::call_guard<nb::gil_scoped_release>());
}

// Arrays are taken by reference: releasing a copy would need the interpreter's lock.
template <class... Args> void def_kernel(nb::module_& m, const char* name, void (*kernel)(Args...)) {
  def_kernel(m, name, kernel, std::index_sequence_for<Args...>());
}

// The checks below raise ValueError. Call them outside parallel regions, where an exception aborts the process.

inline void check_offsets(const char* name, const In<int64_t, 1>& offsets, int64_t rows) {
  const int64_t* at = offsets.data();
  bool valid = at[0] == 0 && at[offsets.size() - 1] == rows;
  for (size_t i = 1; i < offsets.size(); ++i) valid &= at[i - 1] <= at[i];
  if (!valid) {
    throw std::invalid_argument(std::string(name) + " must start at 0, never fall, and end at the number of rows, " +
                                std::to_string(rows) + ".");
  }
}

template <class T> void check_finite(const char* name, const In<T, 2>& array) {
  const T* values = array.data();
  int faults = 0;
  for (size_t i = 0, size = array.size(); i < size; ++i) faults |= values[i] - values[i] != 0;
  if (!faults) return;
  size_t first = 0;
  while (isfinite(values[first])) ++first;
  throw std::invalid_argument(std::string(name) + " must be finite, but row " + std::to_string(first / array.shape(1)) +
                              " holds NaN or infinity.");
}
