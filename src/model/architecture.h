// A model's shape and settings: the data that the one forward pass follows.
#pragma once

#include <string>
#include <vector>

#include "kernels/settings.h"

namespace pagoda {

class ModelFiles;
struct Family;

inline constexpr int kMaxContextTokens = 1 << 24;  // float32 holds every position up to here exactly
inline constexpr int kMaxVocabulary = 1 << 22;

struct LayerSettings {
  int window = 0;  // in tokens; 0 for full attention
  int rope = 0;    // an index into the architecture's
};

struct Architecture {
  std::string family;
  int layers = 0;
  int hidden = 0;
  int ffn = 0;  // with experts, of each
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int vocabulary = 0;  // rows of the embedding, which may be more than there are tokens
  int context = 0;
  int experts = 0;
  int active_experts = 0;
  bool renormalises_experts = true;
  NormKind norm = NormKind::kRms;
  float norm_epsilon = 0;
  Activation activation = Activation::kSilu;
  float embedding_scale = 1;
  float score_scale = 0;  // 0 for head_dim^−½
  std::vector<Rope> ropes{Rope{}};
  std::vector<LayerSettings> pattern{LayerSettings{}};  // repeats through the layers

  const LayerSettings& settings_of(int layer) const { return pattern[layer % pattern.size()]; }
};

// All but `vocabulary`, which the embedding decides. Throws an Error for any setting that we cannot honour.
Architecture read_architecture(const ModelFiles& files, const Family& family);

// Just the sizes, also of a model that we cannot serve.
Architecture read_sizes(const ModelFiles& files, const Family& family);

}  // namespace pagoda
