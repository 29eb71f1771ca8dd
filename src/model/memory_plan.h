// How memory is divided between weights and the pool, and what context that allows.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/backend.h"
#include "model/checkpoint.h"

namespace pagoda {

// What the user asked for. What is left out is chosen to suit the machine.
struct MemoryWishes {
  std::optional<uint64_t> context_tokens;
  std::optional<uint64_t> pool_bytes;
  std::optional<uint64_t> pool_tokens;
};

// The memory of the device that the model runs on.
struct MemoryRoom {
  uint64_t available_bytes = 0;
  uint64_t working_bytes = 0;  // that steps need, beside the weights and the pool
  bool is_vram = false;        // which is ours alone, unlike the host's memory
};

struct MemoryPlan {
  uint64_t weights_bytes = 0;
  uint64_t kv_bytes_per_token = 0;
  uint64_t pool_bytes = 0;
  int pool_pages = 0;
  int context_tokens = 0;  // prompt and answer together; never more than the pool holds
};

// Throws an Error with the numbers, and what would fit, if the wishes cannot be met.
MemoryPlan plan_memory(const Architecture& architecture, uint64_t weights_bytes, const MemoryRoom& room,
                       const MemoryWishes& wishes);

// The same, for the memory that the backend has free now.
MemoryPlan plan_memory(const Checkpoint& checkpoint, Backend& backend, const MemoryWishes& wishes);

}  // namespace pagoda
