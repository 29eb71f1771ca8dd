// The model families, as data: how each departs from the common decoder block, and what its files call things.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "formats/config.h"
#include "kernels/settings.h"

namespace pagoda {

struct ConfigKeys {
  std::string_view layers, hidden, ffn, heads, kv_heads, head_dim, context, norm_epsilon, activation;
  std::string_view experts, active_experts, expert_ffn, window, window_period;
};

enum class ExpertLayout {
  kSeparate,  // `experts`, an expert's number, a dot, and then gate, up or down
  kStacked,   // gate, up or down, and then `experts`: one tensor for all
  kPacked,    // see PackedExperts
};

// Without ".weight" or ".bias". A name is empty where no model of this spelling has the tensor.
struct TensorNames {
  std::array<std::string_view, 3> roots;     // files may put one of these before every name but the output's
  std::array<std::string_view, 2> not_text;  // parts of the names of an image encoder's tensors
  std::string_view embedding, positions, final_norm, output;
  std::string_view layer;  // then the layer's number, a dot, and one of the names below
  std::string_view attention_norm, query, key, value, fused_qkv, query_norm, key_norm, attention_out;
  std::string_view sinks;  // in full
  std::string_view after_attention_norm, ffn_norm, after_ffn_norm;
  std::string_view ffn, gate, up, down;  // the first goes before each of the others
  std::string_view router, experts;
  ExpertLayout expert_layout = ExpertLayout::kSeparate;
  bool transposed = false;  // a layer's matrices are stored as inputs × outputs
  float norm_offset = 0;    // what the stored scales of norms lack
};

struct Spelling {
  ConfigKeys keys;
  TensorNames tensors;
  std::string_view defaults = "{}";  // JSON: what transformers or llama.cpp assumes where the settings are silent
};

// Which layers have the window, where a config.json has no `layer_types`.
enum class Windows { kNone, kAll, kFromLayer, kAllButEveryNth, kWithoutRope };

struct Family {
  std::string_view name;       // `model_type` in config.json
  std::string_view text_name;  // the same, for the text part alone
  std::string_view gguf_name;  // `general.architecture`; empty if its GGUF files are another family's
  Spelling in_folder;
  Spelling in_gguf;

  NormKind norm = NormKind::kRms;
  Activation activation = Activation::kSilu;
  bool gated = true;
  bool qkv_bias = false;          // whatever `attention_bias` says
  bool head_norms = false;        // each query and key head is normalised before RoPE
  bool after_norms = false;       // so is what attention and the feed-forward layer add to the hidden state
  bool scaled_embedding = false;  // by √hidden
  bool sinks = false;
  bool experts = false;

  Windows windows = Windows::kNone;
  bool windows_are_optional = false;   // they count only with `use_sliding_window`
  bool learned_positions = false;      // in place of RoPE
  bool local_rope = false;             // window layers have a θ of their own, and no scaling
  int ropeless_period = 0;             // every so many layers, one has no RoPE
  bool interleaved_in_gguf = false;    // GGUF permutes the query and key rows, so that RoPE pairs neighbours
  bool yarn_truncates_in_gguf = true;  // GGUF has no key for it
  int layers_with_wide_scale = 0;      // nor for this: the model of so many layers scales scores by (hidden ÷ heads)^−½
};

// Throws an Error that lists the families, if the model's is not among them.
const Family& family_of(const ModelFiles& files);

// The family's name as the files give it, and how such files are usually spelled. `name` must outlive the result.
std::string stated_family(const ModelFiles& files);
Family family_or_usual(const ModelFiles& files, std::string_view name);

const Spelling& spelling_of(const ModelFiles& files, const Family& family);

// The settings of the text model, with the family's defaults.
Config settings_of(const ModelFiles& files, const Family& family);

// Whether the tensor belongs to an image encoder.
bool is_not_text(const TensorNames& names, std::string_view tensor);

// Whether the tensor follows from the settings, though older converters saved it.
bool is_buffer(std::string_view tensor);

}  // namespace pagoda
