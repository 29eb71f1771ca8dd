#include "model/architecture.h"

#include <algorithm>
#include <array>
#include <climits>

#include "formats/config.h"
#include "formats/model_files.h"
#include "model/family.h"
#include "model/rope.h"

namespace pagoda {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxHidden = 1 << 16;
constexpr int kMaxFfn = 1 << 18;
constexpr int kMaxHeads = 1024;
constexpr int kMaxHeadDim = 256;
constexpr int kWidthMultiple = 16;  // the kernels work in whole vectors

// A setting that we implement only at the value where it does nothing.
struct Neutral {
  std::string_view key;
  double value;
  std::string_view feature;
};

// Both formats' keys are here, since neither uses a key of the other for something else.
constexpr auto kNeutralSettings = std::to_array<Neutral>({
    {"num_experts", 0, "a mixture of experts"},
    {"num_local_experts", 0, "a mixture of experts"},
    {"expert_count", 0, "a mixture of experts"},
    {"scale_attn_weights", 1, "unscaled attention"},
    {"scale_attn_by_inverse_layer_idx", 0, "scaling attention by layer"},
    {"attention.scale", 0, "a custom attention scale"},
    {"add_cross_attention", 0, "cross-attention"},
    {"is_causal", 1, "attention in both directions"},
    {"attention.causal", 1, "attention in both directions"},
    {"attention.max_alibi_bias", 0, "ALiBi"},
    {"attention.clamp_kqv", 0, "clamping"},
    {"attn_logit_softcapping", 0, "soft-capping"},
    {"final_logit_softcapping", 0, "soft-capping"},
});

constexpr auto kActivations = std::to_array<std::pair<std::string_view, Activation>>({
    {"silu", Activation::kSilu},
    {"swish", Activation::kSilu},
    {"gelu_new", Activation::kGeluTanh},
    {"gelu_fast", Activation::kGeluTanh},
    {"gelu_pytorch_tanh", Activation::kGeluTanh},
});

int read_width(const Config& config, std::string_view key, int limit, std::optional<int> fallback = {}) {
  const int width = config.integer(key, 1, limit, fallback);
  if (width % kWidthMultiple != 0) config.refuse(key, fmt::format("it must be a multiple of {}", kWidthMultiple));
  return width;
}

int implied_head_dim(const Config& config, const ConfigKeys& keys, const Architecture& model) {
  const int head_dim = model.hidden / model.heads;
  if (model.hidden % model.heads == 0 && head_dim % kWidthMultiple == 0 && head_dim <= kMaxHeadDim) return head_dim;
  config.refuse(keys.heads, fmt::format("that makes the head size {:g}, and it must be a multiple of {} up to {}",
                                        1.0 * model.hidden / model.heads, kWidthMultiple, kMaxHeadDim));
}

// `default_head_dim` is 0 for hidden ÷ heads.
void read_heads(const Config& config, const ConfigKeys& keys, int default_head_dim, Architecture& model) {
  model.heads = config.integer(keys.heads, 1, kMaxHeads);
  model.kv_heads = config.integer(keys.kv_heads, 1, model.heads, model.heads);
  if (model.heads % model.kv_heads != 0) {
    config.refuse(keys.kv_heads, fmt::format("it must divide the {} query heads", model.heads));
  }
  const bool stated = config.has(keys.head_dim) || default_head_dim != 0;
  model.head_dim =
      stated ? read_width(config, keys.head_dim, kMaxHeadDim, default_head_dim) : implied_head_dim(config, keys, model);
  config.expect("attention.value_length", model.head_dim, "values and keys of different sizes are not supported");
}

Activation read_activation(const Config& config, std::string_view key, Activation fallback) {
  if (!config.has(key)) return fallback;
  const std::string name = config.text(key);
  for (const auto& [known, activation] : kActivations) {
    if (known == name) return activation;
  }
  config.refuse(key, "the supported activations are silu and the tanh GELU (gelu_new, gelu_pytorch_tanh)");
}

// A window that covers the whole context hides nothing.
void refuse_window(const Config& config, const Architecture& model) {
  constexpr std::string_view kReason = "sliding-window attention is not supported";
  const int gguf_window = config.integer("attention.sliding_window", 0, INT_MAX, 0);
  if (gguf_window != 0 && gguf_window < model.context) config.refuse("attention.sliding_window", kReason);

  if (config.has("layer_types")) {
    const auto is_full = [](const std::string& type) { return type == "full_attention"; };
    if (std::ranges::all_of(config.texts("layer_types"), is_full)) return;
    config.refuse("layer_types", fmt::format("every layer must be full_attention, as {}", kReason));
  }
  if (!config.flag("use_sliding_window", false) || config.is_null("sliding_window")) return;
  // The fallbacks are those of transformers. The window applies from layer `max_window_layers` on.
  if (config.integer("sliding_window", 1, INT_MAX, 4096) < model.context &&
      config.integer("max_window_layers", 0, INT_MAX, 28) < model.layers) {
    config.refuse("use_sliding_window", kReason);
  }
}

float read_norm_epsilon(const Config& config, const Family& family, bool is_gguf) {
  if (!is_gguf) return config.number(family.in_folder->keys.norm_epsilon, 0, 1, family.default_norm_epsilon);
  const bool is_rms = family.norm == NormKind::kRms;
  return config.number(is_rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon", 0, 1);
}

}  // namespace

Architecture read_architecture(const ModelFiles& files, const Family& family) {
  const bool is_gguf = files.gguf() != nullptr;
  const Config config =
      is_gguf ? Config::of_gguf(files, fmt::format("{}.", family.name)) : Config::of_json(files, "config.json");
  for (const Neutral& setting : kNeutralSettings) {
    config.expect(setting.key, setting.value, fmt::format("{} is not supported", setting.feature));
  }

  const ConfigKeys& keys = spelling_of(files, family).keys;
  Architecture model{.family = std::string(family.name), .norm = family.norm};
  model.layers = config.integer(keys.layers, 1, kMaxLayers);
  model.hidden = read_width(config, keys.hidden, kMaxHidden);
  model.ffn = read_width(config, keys.ffn, kMaxFfn, family.gated ? std::nullopt : std::optional(4 * model.hidden));
  read_heads(config, keys, is_gguf ? 0 : family.default_head_dim, model);
  model.context = config.integer(keys.context, 1, kMaxContextTokens);
  model.norm_epsilon = read_norm_epsilon(config, family, is_gguf);
  model.activation = read_activation(config, keys.activation, family.activation);

  if (!family.learned_positions) {
    const RopeSettings rope = is_gguf ? read_gguf_rope(files, config, model) : read_json_rope(config, model);
    model.ropes[0] = make_rope(rope, model.head_dim);
    model.ropes[0].interleaved = is_gguf && family.interleaved_in_gguf;
    model.context = std::max(model.context, stretched_context(rope));
  }
  refuse_window(config, model);
  return model;
}

}  // namespace pagoda
