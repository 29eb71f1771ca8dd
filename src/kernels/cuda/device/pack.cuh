// A few values that are read or written in one access.
#pragma once

#include <cstdint>

namespace pagoda::cuda {

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T values[kCount];

  constexpr T& operator[](int index) { return values[index]; }
  constexpr const T& operator[](int index) const { return values[index]; }
};

using Words = Pack<uint32_t, 4>;
using Floats = Pack<float, 4>;

// Two 16-bit floats in a register, the first in its lower half.
using Pair = uint32_t;

}  // namespace pagoda::cuda
