// The model families, as data: how each departs from the common decoder block, and what its files call things.
#pragma once

#include <string_view>

#include "kernels/settings.h"

namespace pagoda {

class ModelFiles;

struct ConfigKeys {
  std::string_view layers, hidden, ffn, heads, kv_heads, head_dim, context, norm_epsilon, activation;
};

// Without ".weight" or ".bias". A name is empty where no model of this spelling has the tensor.
struct TensorNames {
  std::string_view root;  // some files put this before every name but the output's
  std::string_view embedding, positions, final_norm, output;
  std::string_view layer;  // then the layer's number, a dot, and one of the names below
  std::string_view attention_norm, query, key, value, fused_qkv, query_norm, key_norm, attention_out;
  std::string_view ffn_norm, gate, up, down;
  bool transposed = false;  // a layer's matrices are stored as inputs × outputs
};

struct Spelling {
  ConfigKeys keys;
  TensorNames tensors;
};

struct Family {
  std::string_view name;      // `model_type` in config.json, `general.architecture` in GGUF
  const Spelling* in_folder;  // GGUF has one spelling for all families
  NormKind norm = NormKind::kRms;
  Activation activation = Activation::kSilu;
  bool gated = true;
  bool head_norms = false;           // each query and key head is normalised before RoPE
  bool learned_positions = false;    // in place of RoPE
  bool interleaved_in_gguf = false;  // GGUF permutes the query and key rows, so that RoPE pairs neighbours

  // What transformers assumes where config.json is silent.
  float default_norm_epsilon = 1e-6F;
  int default_head_dim = 0;  // 0 for hidden ÷ heads
  bool tied_by_default = false;
};

// Throws an Error that lists the families, if the model's is not among them.
const Family& family_of(const ModelFiles& files);

const Spelling& spelling_of(const ModelFiles& files, const Family& family);

}  // namespace pagoda
