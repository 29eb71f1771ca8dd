#include "model/family.h"

#include <algorithm>

#include "formats/model_files.h"
#include "model/rope.h"

namespace pagoda {
namespace {

constexpr Spelling kGguf{
    .keys{.layers = "block_count",
          .hidden = "embedding_length",
          .ffn = "feed_forward_length",
          .heads = "attention.head_count",
          .kv_heads = "attention.head_count_kv",
          .head_dim = "attention.key_length",
          .context = "context_length",
          .experts = "expert_count",
          .active_experts = "expert_used_count",
          .expert_ffn = "expert_feed_forward_length",
          .window = "attention.sliding_window",
          .window_period = "attention.sliding_window_pattern"},
    .tensors{.embedding = "token_embd",
             .positions = "position_embd",
             .final_norm = "output_norm",
             .output = "output",
             .layer = "blk.",
             .attention_norm = "attn_norm",
             .query = "attn_q",
             .key = "attn_k",
             .value = "attn_v",
             .fused_qkv = "attn_qkv",
             .query_norm = "attn_q_norm",
             .key_norm = "attn_k_norm",
             .attention_out = "attn_output",
             .sinks = "attn_sinks.weight",
             .after_attention_norm = "post_attention_norm",
             .ffn_norm = "ffn_norm",
             .after_ffn_norm = "post_ffw_norm",
             .ffn = "ffn_",
             .gate = "gate",
             .up = "up",
             .down = "down",
             .router = "gate_inp",
             .experts = "_exps",
             .expert_layout = ExpertLayout::kStacked},
};

constexpr Spelling kLlama{
    .keys{.layers = "num_hidden_layers",
          .hidden = "hidden_size",
          .ffn = "intermediate_size",
          .heads = "num_attention_heads",
          .kv_heads = "num_key_value_heads",
          .head_dim = "head_dim",
          .context = "max_position_embeddings",
          .norm_epsilon = "rms_norm_eps",
          .activation = "hidden_act",
          .experts = "num_local_experts",
          .active_experts = "num_experts_per_tok",
          .expert_ffn = "moe_intermediate_size",
          .window = "sliding_window",
          .window_period = "sliding_window_pattern"},
    .tensors{.roots = {"model."},
             .embedding = "embed_tokens",
             .final_norm = "norm",
             .output = "lm_head",
             .layer = "layers.",
             .attention_norm = "input_layernorm",
             .query = "self_attn.q_proj",
             .key = "self_attn.k_proj",
             .value = "self_attn.v_proj",
             .query_norm = "self_attn.q_norm",
             .key_norm = "self_attn.k_norm",
             .attention_out = "self_attn.o_proj",
             .sinks = "self_attn.sinks",
             .ffn_norm = "post_attention_layernorm",
             .ffn = "mlp.",
             .gate = "gate_proj",
             .up = "up_proj",
             .down = "down_proj",
             .router = "gate",
             .experts = "experts."},
};

constexpr Spelling kGpt2{
    .keys{.layers = "n_layer",
          .hidden = "n_embd",
          .ffn = "n_inner",
          .heads = "n_head",
          .context = "n_positions",
          .norm_epsilon = "layer_norm_epsilon",
          .activation = "activation_function"},
    .tensors{.roots = {"transformer."},
             .embedding = "wte",
             .positions = "wpe",
             .final_norm = "ln_f",
             .output = "lm_head",
             .layer = "h.",
             .attention_norm = "ln_1",
             .fused_qkv = "attn.c_attn",
             .attention_out = "attn.c_proj",
             .ffn_norm = "ln_2",
             .ffn = "mlp.",
             .up = "c_fc",
             .down = "c_proj",
             .transposed = true},
    .defaults =
        R"({"layer_norm_epsilon": 1e-5, "tie_word_embeddings": true, "attention_bias": true, "mlp_bias": true})",
};

constexpr Spelling with_defaults(Spelling spelling, std::string_view defaults) {
  spelling.defaults = defaults;
  return spelling;
}

// The configs of the larger models give little more than their width and depth.
constexpr Spelling gemma3_in_folder() {
  Spelling spelling = with_defaults(kLlama, R"({
    "vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "query_pre_attn_scalar": 256, "max_position_embeddings": 131072, "tie_word_embeddings": true,
    "sliding_window": 4096, "sliding_window_pattern": 6, "rope_theta": 1e6})");
  spelling.keys.activation = "hidden_activation";
  spelling.tensors.roots = {"model.", "language_model.model.", "model.language_model."};
  spelling.tensors.not_text = {"vision_tower.", "multi_modal_projector."};
  spelling.tensors.after_attention_norm = "post_attention_layernorm";
  spelling.tensors.ffn_norm = "pre_feedforward_layernorm";
  spelling.tensors.after_ffn_norm = "post_feedforward_layernorm";
  spelling.tensors.norm_offset = 1;
  return spelling;
}

constexpr Spelling gpt_oss_in_folder() {
  Spelling spelling = with_defaults(kLlama, R"({
    "head_dim": 64, "rms_norm_eps": 1e-5, "attention_bias": true, "mlp_bias": true, "num_experts_per_tok": 4,
    "sliding_window": 128, "sliding_window_pattern": 2, "rope_theta": 150000,
    "rope_parameters": {"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096,
                        "truncate": false}})");
  spelling.keys.activation = "";  // it says "silu", to no effect
  spelling.tensors.router = "router";
  spelling.tensors.expert_layout = ExpertLayout::kPacked;
  return spelling;
}

constexpr Spelling gpt_oss_in_gguf() {
  Spelling spelling = with_defaults(kGguf, R"({"attention.sliding_window_pattern": 2})");
  spelling.tensors.ffn_norm = "post_attention_norm";
  return spelling;
}

constexpr std::array kFamilies{
    Family{.name = "llama", .gguf_name = "llama", .in_folder = kLlama, .in_gguf = kGguf, .interleaved_in_gguf = true},
    Family{.name = "mistral",
           .in_folder = with_defaults(kLlama, R"({"num_key_value_heads": 8, "sliding_window": 4096})"),
           .windows = Windows::kAll},
    Family{.name = "qwen2",
           .gguf_name = "qwen2",
           .in_folder = with_defaults(kLlama, R"({"sliding_window": 4096, "max_window_layers": 28})"),
           .in_gguf = kGguf,
           .qkv_bias = true,
           .windows = Windows::kFromLayer,
           .windows_are_optional = true},
    Family{.name = "qwen3",
           .gguf_name = "qwen3",
           .in_folder = with_defaults(kLlama, R"({"head_dim": 128, "sliding_window": 4096, "max_window_layers": 28})"),
           .in_gguf = kGguf,
           .head_norms = true,
           .windows = Windows::kFromLayer,
           .windows_are_optional = true},
    Family{.name = "qwen3_moe",
           .gguf_name = "qwen3moe",
           .in_folder = with_defaults(kLlama, R"({"norm_topk_prob": false, "sliding_window": 4096})"),
           .in_gguf = kGguf,
           .head_norms = true,
           .experts = true,
           .windows = Windows::kAll,
           .windows_are_optional = true},
    Family{.name = "smollm3",
           .gguf_name = "smollm3",
           .in_folder = with_defaults(kLlama, R"({"tie_word_embeddings": true, "rope_theta": 2e6})"),
           .in_gguf = kGguf,
           .windows = Windows::kWithoutRope,
           .windows_are_optional = true,
           .ropeless_period = 4,
           .interleaved_in_gguf = true},
    Family{.name = "gemma3",
           .text_name = "gemma3_text",
           .gguf_name = "gemma3",
           .in_folder = gemma3_in_folder(),
           .in_gguf = with_defaults(kGguf, R"({"attention.sliding_window_pattern": 6})"),
           .activation = Activation::kGeluTanh,
           .head_norms = true,
           .after_norms = true,
           .scaled_embedding = true,
           .windows = Windows::kAllButEveryNth,
           .local_rope = true,
           .layers_with_wide_scale = 62},
    Family{.name = "gpt_oss",
           .gguf_name = "gpt-oss",
           .in_folder = gpt_oss_in_folder(),
           .in_gguf = gpt_oss_in_gguf(),
           .activation = Activation::kClampedSwish,
           .sinks = true,
           .experts = true,
           .windows = Windows::kAllButEveryNth,
           .yarn_truncates_in_gguf = false},
    Family{.name = "gpt2",
           .gguf_name = "gpt2",
           .in_folder = kGpt2,
           .in_gguf = kGguf,
           .norm = NormKind::kLayer,
           .activation = Activation::kGeluTanh,
           .gated = false,
           .learned_positions = true},
};

constexpr auto kBuffers =
    std::to_array<std::string_view>({".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq", "rotary_emb.cos_cached",
                                     "rotary_emb.sin_cached", kRopeDivisorsTensor});

Config naming_settings(const ModelFiles& files) {
  return files.gguf() ? Config::of_gguf(files, "general.") : Config::of_json(files, "config.json");
}

std::string_view naming_key(const ModelFiles& files) { return files.gguf() ? "architecture" : "model_type"; }

std::string_view name_in(const ModelFiles& files, const Family& family) {
  return files.gguf() ? family.gguf_name : family.name;
}

const Family* find_family(const ModelFiles& files, std::string_view name) {
  const auto* family = std::ranges::find_if(kFamilies, [&](const Family& known) {
    return name == name_in(files, known) || (!files.gguf() && name == known.text_name);
  });
  return name.empty() || family == kFamilies.end() ? nullptr : family;
}

}  // namespace

std::string stated_family(const ModelFiles& files) {
  const Config config = naming_settings(files);
  if (!files.gguf() && config.empty()) {
    throw Error("{}: the file is missing or has no settings; copy it from where the weights came from",
                files.path_of("config.json").string());
  }
  return config.text(naming_key(files), "");
}

const Family& family_of(const ModelFiles& files) {
  if (const Family* family = find_family(files, stated_family(files))) return *family;
  std::string names;
  for (const Family& family : kFamilies) {
    if (!name_in(files, family).empty())
      names += fmt::format("{}{}", names.empty() ? "" : ", ", name_in(files, family));
  }
  naming_settings(files).refuse(naming_key(files), "the supported families are " + names);
}

Family family_or_usual(const ModelFiles& files, std::string_view name) {
  const Family* family = find_family(files, name);
  return family ? *family : Family{.name = name, .gguf_name = name, .in_folder = kLlama, .in_gguf = kGguf};
}

const Spelling& spelling_of(const ModelFiles& files, const Family& family) {
  return files.gguf() ? family.in_gguf : family.in_folder;
}

Config settings_of(const ModelFiles& files, const Family& family) {
  const Config all = files.gguf() ? Config::of_gguf(files, fmt::format("{}.", family.gguf_name))
                                  : Config::of_json(files, "config.json");
  return (all.has("text_config") ? all.section("text_config") : all).with_defaults(spelling_of(files, family).defaults);
}

bool is_not_text(const TensorNames& names, std::string_view tensor) {
  return std::ranges::any_of(names.not_text,
                             [&](std::string_view part) { return !part.empty() && tensor.find(part) != tensor.npos; });
}

bool is_buffer(std::string_view tensor) {
  return std::ranges::any_of(kBuffers, [&](std::string_view end) { return tensor.ends_with(end); });
}

}  // namespace pagoda
