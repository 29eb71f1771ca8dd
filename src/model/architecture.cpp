#include "model/architecture.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/model_files.h"
#include "model/family.h"
#include "model/layer_settings.h"

namespace pagoda {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxHidden = 1 << 16;
constexpr int kMaxFfn = 1 << 18;
constexpr int kMaxHeads = 1024;
constexpr int kMaxHeadDim = 256;
constexpr int kMaxExperts = 1024;
constexpr int kMaxExpertsInAll = 1 << 17;
constexpr int kAnySize = 1 << 20;   // a bound on sizes that are only described
constexpr int kWidthMultiple = 16;  // the kernels work in whole vectors

// A setting that we implement only at the value where it does nothing.
struct Neutral {
  std::string_view key;
  double value;
  std::string_view feature;
};

// Both formats' keys are here, since neither uses a key of the other for something else.
constexpr auto kNeutralSettings = std::to_array<Neutral>({
    {"decoder_sparse_step", 1, "a mix of layers with and without experts"},
    {"swiglu_limit", 7, "another limit than 7"},
    {"swiglu_alpha", 1.702, "another factor than 1.702"},
    {"use_bidirectional_attention", 0, "attention in both directions"},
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

std::string_view experts_key(const Config& config, const ConfigKeys& keys) {
  return config.has("num_experts") ? "num_experts" : keys.experts;
}

std::string_view ffn_key(const Config& config, const ConfigKeys& keys) {
  return config.has(keys.expert_ffn) ? keys.expert_ffn : keys.ffn;
}

Architecture sizes_in(const Config& config, const ConfigKeys& keys, const Family& family) {
  Architecture model{.family = std::string(family.name), .norm = family.norm};
  model.layers = config.integer(keys.layers, 1, kMaxLayers);
  model.hidden = config.integer(keys.hidden, 1, kMaxHidden);
  model.ffn = config.integer(ffn_key(config, keys), 0, kMaxFfn, family.gated ? 0 : 4 * model.hidden);
  model.heads = config.integer(keys.heads, 1, std::min(kMaxHeads, model.hidden));
  model.kv_heads = config.integer(keys.kv_heads, 1, model.heads, model.heads);
  model.head_dim = config.integer(keys.head_dim, 1, kAnySize, model.hidden / model.heads);
  model.context = config.integer(keys.context, 0, kMaxContextTokens, 0);
  model.experts =
      config.integer(experts_key(config, keys), 0, std::min(kMaxExperts, kMaxExpertsInAll / model.layers), 0);
  if (model.experts > 0) model.active_experts = config.integer(keys.active_experts, 1, model.experts);
  return model;
}

void check_width(const Config& config, std::string_view key, int width, int limit) {
  if (width > 0 && width % kWidthMultiple == 0 && width <= limit) return;
  config.refuse(key, fmt::format("it must be a multiple of {} up to {}", kWidthMultiple, limit));
}

void check_heads(const Config& config, const ConfigKeys& keys, const Architecture& model) {
  if (model.heads % model.kv_heads != 0) {
    config.refuse(keys.kv_heads, fmt::format("it must divide the {} query heads", model.heads));
  }
  if (config.has(keys.head_dim)) {
    check_width(config, keys.head_dim, model.head_dim, kMaxHeadDim);
  } else if (model.hidden % (model.heads * kWidthMultiple) != 0 || model.head_dim > kMaxHeadDim) {
    config.refuse(keys.heads, fmt::format("that makes the head size {:g}, and it must be a multiple of {} up to {}",
                                          1.0 * model.hidden / model.heads, kWidthMultiple, kMaxHeadDim));
  }
  config.expect("attention.value_length", model.head_dim, "values and keys of different sizes are not supported");
}

void check_experts(const Config& config, const ConfigKeys& keys, const Family& family, const Architecture& model) {
  if (family.experts != (model.experts > 0)) {
    config.refuse(experts_key(config, keys),
                  family.experts ? "this family needs experts" : "experts are supported only in qwen3_moe and gpt_oss");
  }
  if (!config.integers("mlp_only_layers").empty()) config.refuse("mlp_only_layers", "every layer must have experts");
}

Activation read_activation(const Config& config, std::string_view key, Activation fallback) {
  if (!config.has(key)) return fallback;
  const std::string name = config.text(key);
  for (const auto& [known, activation] : kActivations) {
    if (known == name) return activation;
  }
  config.refuse(key, "the supported activations are silu and the tanh GELU (gelu_new, gelu_pytorch_tanh)");
}

// Scores are scaled by this number to the power of −½.
double read_score_divisor(const Config& config, const Family& family, const Architecture& model, bool is_gguf) {
  if (is_gguf && model.layers == family.layers_with_wide_scale) return 1.0 * model.hidden / model.heads;
  return config.number("query_pre_attn_scalar", 1, kAnySize, model.head_dim);
}

float read_norm_epsilon(const Config& config, const Family& family, bool is_gguf) {
  if (!is_gguf) return config.number(family.in_folder.keys.norm_epsilon, 0, 1, 1e-6);
  const bool is_rms = family.norm == NormKind::kRms;
  return config.number(is_rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon", 0, 1);
}

}  // namespace

Architecture read_sizes(const ModelFiles& files, const Family& family) {
  return sizes_in(settings_of(files, family), spelling_of(files, family).keys, family);
}

Architecture read_architecture(const ModelFiles& files, const Family& family) {
  const bool is_gguf = files.gguf() != nullptr;
  const Config config = settings_of(files, family);
  for (const Neutral& setting : kNeutralSettings) {
    config.expect(setting.key, setting.value, fmt::format("{} is not supported", setting.feature));
  }

  const ConfigKeys& keys = spelling_of(files, family).keys;
  Architecture model = sizes_in(config, keys, family);
  check_width(config, keys.hidden, model.hidden, kMaxHidden);
  check_width(config, ffn_key(config, keys), model.ffn, kMaxFfn);
  check_heads(config, keys, model);
  check_experts(config, keys, family, model);
  model.context = config.integer(keys.context, 1, kMaxContextTokens);
  model.renormalises_experts = config.flag("norm_topk_prob", true);
  model.norm_epsilon = read_norm_epsilon(config, family, is_gguf);
  model.activation = read_activation(config, keys.activation, family.activation);
  model.score_scale = 1 / std::sqrt(static_cast<float>(read_score_divisor(config, family, model, is_gguf)));
  if (family.scaled_embedding) model.embedding_scale = std::sqrt(static_cast<float>(model.hidden));
  read_layer_settings(files, config, family, model);
  return model;
}

}  // namespace pagoda
