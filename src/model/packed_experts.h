// Experts as gpt-oss's safetensors hold them, which no backend can take as they lie.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/backend.h"

namespace pagoda {

// One matrix for each expert, end to end. Floats are inputs × outputs. MXFP4 is outputs × inputs, with two neighbours
// in a byte, and with the exponents of its blocks apart.
struct PackedStack {
  const std::byte* values = nullptr;
  const std::byte* exponents = nullptr;
  const std::byte* biases = nullptr;
};

struct PackedExperts {
  PackedStack gate_up;  // the outputs alternate, the gate's first
  PackedStack down;
};

// Gives values to `experts`, which have their types and shapes. They lie in the result.
std::vector<std::vector<std::byte>> unpack(const PackedExperts& packed, std::span<ExpertTensors> experts);

}  // namespace pagoda
