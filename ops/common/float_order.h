// Floats of any width, compared as the integers that hold their bits. One kernel then serves float16, bfloat16,
// float32 and float64, on processors that cannot compute in the first two.
#pragma once

#include "common/portable.h"

// Grows with the float's value. Both zeros are equal, and a NaN of either sign is above infinity, so that a maximum
// passes it on. `infinity` is the bits of +inf.
template <class Bits> PORTABLE Bits float_order(Bits bits, Bits infinity) {
  const Bits magnitude = bits & Bits(~0ull >> (65 - 8 * sizeof(Bits)));
  return (bits < 0) & (magnitude <= infinity) ? Bits(-magnitude) : magnitude;
}

template <class Bits> PORTABLE Bits from_float_order(Bits order) {
  return order < 0 ? Bits(-order | Bits(1ull << (8 * sizeof(Bits) - 1))) : order;
}
