// A model's RoPE settings, and the frequencies that follow from them.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/settings.h"
#include "model/architecture.h"

namespace pagoda {

class Config;

inline constexpr std::string_view kRopeDivisorsTensor = "rope_freqs.weight";

enum class RopeScaling { kNone, kLinear, kLlama3, kYarn };

struct RopeSettings {
  double theta = 10'000;
  RopeScaling scaling = RopeScaling::kNone;
  double factor = 1;         // how much the scaling slows the slowest pairs
  int original_context = 0;  // that the model had before scaling

  // llama3 and YaRN: pairs that turn more than `fast_turns` times over the original context are left alone, those that
  // turn less than `slow_turns` times are slowed in full, and those between are blended.
  double fast_turns = 32;
  double slow_turns = 1;
  bool truncate = true;  // YaRN: the blend starts and ends at whole pairs

  double magnitude = 1;
  std::vector<float> divisors;  // one a pair, or none: how GGUF stores llama3's scaling
};

// `model` gives the head size and the context. These throw an Error for a kind of RoPE that we lack. The local one is
// that of window layers, in a family where they have their own.
RopeSettings read_json_rope(const Config& config, const Architecture& model, bool has_local);
RopeSettings read_json_local_rope(const Config& config, const Architecture& model);
RopeSettings read_gguf_rope(const ModelFiles& files, const Config& config, const Architecture& model);
RopeSettings read_gguf_local_rope(const Config& config);

// Computed in float32 as transformers does, since an error in a frequency grows with the position.
Rope make_rope(const RopeSettings& settings, int head_dim);

// The context that YaRN stretches the original one to; 0 for other scalings. Models that offer YaRN as an option tell
// their users to add it and leave `max_position_embeddings` as it is.
int stretched_context(const RopeSettings& settings);

}  // namespace pagoda
