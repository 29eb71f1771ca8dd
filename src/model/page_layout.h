// How the layers of one or more models are cut into groups, so that all their pages have one size.
#pragma once

#include <span>
#include <vector>

#include "base/layer_group.h"
#include "kernels/cache.h"
#include "model/architecture.h"

namespace pagoda {

struct PageLayout {
  std::vector<LayerGroup> groups;      // those with full attention first
  std::vector<LayerAttention> layers;  // without sinks
};

// The largest page that wastes little for any of the models. One model without windows gets a single group, and
// wastes nothing. `pages` is left 0.
ArenaShape choose_page_size(std::span<const Architecture> models, CacheTypes types);

PageLayout lay_out_pages(const Architecture& model, CacheTypes types, size_t page_bytes);

}  // namespace pagoda
