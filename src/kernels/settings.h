// The variants of the operations that model families choose between.
#pragma once

#include <vector>

namespace pagoda {

enum class NormKind { kRms, kLayer };

// With kClampedSwish, a gated layer gives (up + 1) × gate × σ(1.702 × gate), where gate is at most 7 and up within ±7.
enum class Activation { kSilu, kGeluTanh, kClampedSwish };

// Rotary position embedding. Pair i of a head turns by position × frequencies[i].
struct Rope {
  std::vector<float> frequencies;  // head_dim ÷ 2 of them, with any scaling applied; none for no rotation
  float magnitude = 1;             // multiplies the sine and the cosine (YaRN)
  bool interleaved = false;        // pair i is (2i, 2i + 1) and not (i, i + head_dim ÷ 2)
};

}  // namespace pagoda
