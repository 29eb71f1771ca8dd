// How memory is divided between weights and the pool, and what context that allows.
#pragma once

#include <cstdint>
#include <optional>

#include "model/checkpoint.h"

namespace pagoda {

// What the user asked for. What is left out is chosen to suit the machine.
struct MemoryWishes {
  std::optional<uint64_t> context_tokens;
  std::optional<uint64_t> pool_bytes;
  std::optional<uint64_t> pool_tokens;
};

struct MemoryPlan {
  uint64_t weights_bytes = 0;
  uint64_t kv_bytes_per_token = 0;
  uint64_t pool_bytes = 0;
  int pool_pages = 0;
  int context_tokens = 0;  // prompt and answer together; never more than the pool holds
};

// Throws an Error with the numbers, and what would fit, if the wishes cannot be met.
MemoryPlan plan_memory(const Architecture& architecture, uint64_t weights_bytes, uint64_t available_bytes,
                       const MemoryWishes& wishes);

}  // namespace pagoda
