// The engine's statistics as metrics. Where vLLM has the same figure, it has vLLM's name after the prefix.
#pragma once

#include <span>

#include "engine/stats.h"
#include "server/metrics/exposition.h"
#include "server/metrics/metrics.h"

namespace pagoda {

inline Labels::value_type label_of(const MeteredModel& model) { return {"model_name", model.name}; }

void expose_work(const EngineStats& stats, std::span<const MeteredModel> models, Exposition& out);

// Figures that routers look up by model are repeated for each. The rest carry the first model's name.
void expose_pool(const EngineStats& stats, size_t page_bytes, std::span<const MeteredModel> models, Exposition& out);

}  // namespace pagoda
