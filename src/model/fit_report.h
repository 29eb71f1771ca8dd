// The answer to "will it fit?", as JSON.
#pragma once

#include <optional>

#include "base/json.h"
#include "model/memory_estimate.h"

namespace pagoda {

inline constexpr int kMaxPlannedUsers = 10'000;

// The fields are listed in docs/inspect.md. With `memory_bytes`, it also says what fits, and what would with an 8-bit
// cache. Throws an Error for a cache beyond any machine.
Json report_fit(const ModelSize& model, const Demand& demand, std::optional<uint64_t> memory_bytes);

}  // namespace pagoda
