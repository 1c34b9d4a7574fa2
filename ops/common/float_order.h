// Floats of any width, compared as the integers that hold their bits. One kernel then serves float16, bfloat16,
// float32 and float64, on processors that cannot compute in the first two.
#pragma once

#include "common/portable.h"

template <class Bits> constexpr Bits kAllButSign = ~0ull >> (65 - 8 * sizeof(Bits));

// Grows with the float's value. Both zeros are equal, and a NaN of either sign is above infinity, so that a maximum
// passes it on. `infinity` is the bits of +inf. `T` is `Bits`, a wider integer, or a vector of either.
template <class Bits, class T> PORTABLE T float_order(T bits, Bits infinity) {
  const T magnitude = bits & kAllButSign<Bits>;
  return (bits < 0) & (magnitude <= infinity) ? T(-magnitude) : magnitude;
}

template <class Bits, class T> PORTABLE T from_float_order(T order) {
  return order < 0 ? T(-order | Bits(~kAllButSign<Bits>)) : order;
}
