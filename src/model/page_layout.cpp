#include "model/page_layout.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace pagoda {
namespace {

// Each group costs a block table a sequence and a plan a step. One more is worth it if it saves this share of the pool.
constexpr double kGroupCost = 0.004;
constexpr int kTypicalTokens = 8192;

size_t layer_bytes(const Architecture& model, CacheTypes types) {
  return model.kv_heads * head_bytes(model.head_dim, types);
}

// The share of a typical sequence's pages that no layer fills, plus the cost of the groups.
double cost_of(const Architecture& model, CacheTypes types, size_t page_bytes) {
  const std::vector<LayerGroup> groups = lay_out_pages(model, types, page_bytes).groups;
  double filled_bytes = 0;
  for (const LayerGroup& group : groups) {
    filled_bytes +=
        static_cast<double>(pages_to_run({&group, 1}, kTypicalTokens) * group.layers * layer_bytes(model, types));
  }
  const auto held_bytes = static_cast<double>(pages_to_run(groups, kTypicalTokens) * page_bytes);
  return 1 - filled_bytes / held_bytes + kGroupCost * static_cast<double>(groups.size());
}

}  // namespace

PageLayout lay_out_pages(const Architecture& model, CacheTypes types, size_t page_bytes) {
  const auto layers_per_page = static_cast<int>(page_bytes / layer_bytes(model, types));
  std::map<int, std::vector<int>> by_window;
  for (int layer = 0; layer < model.layers; ++layer) by_window[model.settings_of(layer).window].push_back(layer);

  PageLayout layout{.layers = std::vector<LayerAttention>(model.layers)};
  for (const auto& [window, layers] : by_window) {
    for (int i = 0; i < std::ssize(layers); ++i) {
      if (i % layers_per_page == 0) layout.groups.push_back({.window = window});
      layout.layers[layers[i]] = {.group = static_cast<int>(layout.groups.size()) - 1,
                                  .place = layout.groups.back().layers++,
                                  .window = window,
                                  .rope = model.settings_of(layers[i]).rope};
    }
  }
  return layout;
}

ArenaShape choose_page_size(std::span<const Architecture> models, CacheTypes types) {
  size_t slice_bytes = 1;
  size_t least_bytes = 0;
  for (const Architecture& model : models) {
    slice_bytes = std::lcm(slice_bytes, head_bytes(model.head_dim, types));
    least_bytes = std::max(least_bytes, layer_bytes(model, types));
  }
  std::set<size_t> sizes;
  for (const Architecture& model : models) {
    for (int layers = 1; layers <= model.layers; ++layers) {
      sizes.insert(round_up(std::max(layers * layer_bytes(model, types), least_bytes), slice_bytes));
    }
  }
  const auto worst_cost = [&](size_t page_bytes) {
    double worst = 0;
    for (const Architecture& model : models) worst = std::max(worst, cost_of(model, types, page_bytes));
    return worst;
  };
  return {.page_bytes = std::ranges::min(sizes, {}, worst_cost), .slice_bytes = slice_bytes};
}

}  // namespace pagoda
