#include "model/family.h"

#include <array>

#include "formats/config.h"
#include "formats/model_files.h"

namespace pagoda {
namespace {

constexpr Spelling kGguf{
    .keys{.layers = "block_count",
          .hidden = "embedding_length",
          .ffn = "feed_forward_length",
          .heads = "attention.head_count",
          .kv_heads = "attention.head_count_kv",
          .head_dim = "attention.key_length",
          .context = "context_length"},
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
             .ffn_norm = "ffn_norm",
             .gate = "ffn_gate",
             .up = "ffn_up",
             .down = "ffn_down"},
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
          .activation = "hidden_act"},
    .tensors{.root = "model.",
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
             .ffn_norm = "post_attention_layernorm",
             .gate = "mlp.gate_proj",
             .up = "mlp.up_proj",
             .down = "mlp.down_proj"},
};

constexpr Spelling kGpt2{
    .keys{.layers = "n_layer",
          .hidden = "n_embd",
          .ffn = "n_inner",
          .heads = "n_head",
          .context = "n_positions",
          .norm_epsilon = "layer_norm_epsilon",
          .activation = "activation_function"},
    .tensors{.root = "transformer.",
             .embedding = "wte",
             .positions = "wpe",
             .final_norm = "ln_f",
             .output = "lm_head",
             .layer = "h.",
             .attention_norm = "ln_1",
             .fused_qkv = "attn.c_attn",
             .attention_out = "attn.c_proj",
             .ffn_norm = "ln_2",
             .up = "mlp.c_fc",
             .down = "mlp.c_proj",
             .transposed = true},
};

constexpr std::array kFamilies{
    Family{.name = "llama", .in_folder = &kLlama, .interleaved_in_gguf = true},
    Family{.name = "qwen2", .in_folder = &kLlama},
    Family{.name = "qwen3", .in_folder = &kLlama, .head_norms = true, .default_head_dim = 128},
    Family{.name = "gpt2",
           .in_folder = &kGpt2,
           .norm = NormKind::kLayer,
           .activation = Activation::kGeluTanh,
           .gated = false,
           .learned_positions = true,
           .default_norm_epsilon = 1e-5F,
           .tied_by_default = true},
};

}  // namespace

const Family& family_of(const ModelFiles& files) {
  const Config config = files.gguf() ? Config::of_gguf(files, "general.") : Config::of_json(files, "config.json");
  if (!files.gguf() && config.empty()) {
    throw Error("{}: the file is missing or has no settings; copy it from where the weights came from",
                (files.path() / "config.json").string());
  }
  const std::string_view key = files.gguf() ? "architecture" : "model_type";
  const std::string name = config.text(key, "");
  std::string names;
  for (const Family& family : kFamilies) {
    if (family.name == name) return family;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", family.name);
  }
  config.refuse(key, "the supported families are " + names);
}

const Spelling& spelling_of(const ModelFiles& files, const Family& family) {
  return files.gguf() ? kGguf : *family.in_folder;
}

}  // namespace pagoda
