#include "model/layer_settings.h"

#include <algorithm>
#include <climits>

#include "formats/model_files.h"
#include "model/family.h"
#include "model/rope.h"

namespace pagoda {
namespace {

using LayerFlags = std::vector<bool>;

// True but for every `period`th layer. With a period of 0, true for all.
LayerFlags all_but_every(int period, int layers) {
  LayerFlags flags(layers, true);
  for (int layer = period - 1; period > 0 && layer < layers; layer += period) flags[layer] = false;
  return flags;
}

void expect_one_a_layer(const Config& config, std::string_view key, size_t count, int layers) {
  if (std::cmp_less(count, layers))
    config.refuse(key, fmt::format("it must have an entry for each of the {} layers", layers));
}

LayerFlags listed_flags(const Config& config, std::string_view key, int layers) {
  const std::vector<int> values = config.integers(key);
  expect_one_a_layer(config, key, values.size(), layers);
  return {values.begin(), values.begin() + layers};
}

// For all its name, `no_rope_layers` marks the layers that have it.
LayerFlags layers_with_rope(const Config& config, const Family& family, int layers) {
  if (family.ropeless_period == 0) return LayerFlags(layers, true);
  if (config.has("no_rope_layers")) return listed_flags(config, "no_rope_layers", layers);
  return all_but_every(config.integer("no_rope_layer_interval", 1, INT_MAX, family.ropeless_period), layers);
}

LayerFlags periodic_windows(const Config& config, std::string_view key, int layers) {
  return config.is_list(key) ? listed_flags(config, key, layers)
                             : all_but_every(config.integer(key, 0, INT_MAX, 0), layers);
}

LayerFlags typed_windows(const Config& config, int window, int layers) {
  LayerFlags flags;
  for (const std::string& type : config.texts("layer_types")) {
    flags.push_back(type != "full_attention");
    if (flags.back() && (type != "sliding_attention" || window == 0)) {
      config.refuse("layer_types",
                    "each must be full_attention, or sliding_attention in a model with a sliding window");
    }
  }
  expect_one_a_layer(config, "layer_types", flags.size(), layers);
  return flags;
}

LayerFlags windows_in_folder(const Config& config, const Family& family, int window, const LayerFlags& has_rope) {
  const int layers = static_cast<int>(has_rope.size());
  if (config.has("layer_types")) return typed_windows(config, window, layers);
  if (family.windows == Windows::kAllButEveryNth)
    return periodic_windows(config, family.in_folder.keys.window_period, layers);
  const int first = family.windows == Windows::kFromLayer ? config.integer("max_window_layers", 0, INT_MAX) : 0;
  LayerFlags flags(layers);
  for (int layer = first; layer < layers; ++layer)
    flags[layer] = family.windows != Windows::kWithoutRope || !has_rope[layer];
  return flags;
}

// In tokens; 0 for none.
int read_window(const ModelFiles& files, const Config& config, const Family& family) {
  const bool is_off =
      family.windows == Windows::kNone || (family.windows_are_optional && !config.flag("use_sliding_window", false));
  return is_off && !files.gguf() ? 0 : config.integer(spelling_of(files, family).keys.window, 0, INT_MAX, 0);
}

// That of full-attention layers, and then that of window layers if it differs.
std::vector<RopeSettings> read_ropes(const ModelFiles& files, const Config& config, const Family& family,
                                     const Architecture& model) {
  RopeSettings full =
      files.gguf() ? read_gguf_rope(files, config, model) : read_json_rope(config, model, family.local_rope);
  if (files.gguf()) full.truncate = family.yarn_truncates_in_gguf;
  if (family.local_rope)
    return {full, files.gguf() ? read_gguf_local_rope(config) : read_json_local_rope(config, model)};
  config.expect("rope.freq_base_swa", full.theta, "in this family, window layers cannot have a RoPE of their own");
  return {full};
}

}  // namespace

void read_layer_settings(const ModelFiles& files, const Config& config, const Family& family, Architecture& model) {
  const bool is_gguf = files.gguf() != nullptr;
  if (!family.learned_positions) {
    const std::vector<RopeSettings> ropes = read_ropes(files, config, family, model);
    model.context = std::max(model.context, stretched_context(ropes[0]));
    model.ropes.clear();
    for (const RopeSettings& settings : ropes) {
      model.ropes.push_back(make_rope(settings, model.head_dim));
      model.ropes.back().interleaved = is_gguf && family.interleaved_in_gguf;
    }
  }
  if (family.ropeless_period > 0) model.ropes.emplace_back();

  const int window = read_window(files, config, family);
  const LayerFlags has_rope = layers_with_rope(config, family, model.layers);
  const LayerFlags has_window = is_gguf ? periodic_windows(config, family.in_gguf.keys.window_period, model.layers)
                                        : windows_in_folder(config, family, window, has_rope);
  model.pattern.assign(model.layers, {});
  for (int layer = 0; layer < model.layers; ++layer) {
    const bool is_local = window > 0 && has_window[layer];
    // A window that covers the whole context hides nothing.
    if (is_local && window < model.context) model.pattern[layer].window = window;
    if (!has_rope[layer] || (is_local && family.local_rope))
      model.pattern[layer].rope = static_cast<int>(model.ropes.size()) - 1;
  }
}

}  // namespace pagoda
