#include "model/memory_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/ids.h"
#include "base/machine.h"
#include "base/units.h"
#include "model/model.h"

namespace pagoda {
namespace {

constexpr uint64_t kKvValueBytes = 2;        // f16
constexpr uint64_t kDefaultPoolShare = 4;    // a quarter; the rest is for the machine's other services
constexpr uint64_t kMaxPoolPages = 1 << 26;  // a slot's index fits an int
constexpr uint64_t kModestPoolTokens = 4096;

// Sizes the pool within the memory that the weights leave.
struct PoolSizer {
  uint64_t page_bytes;
  uint64_t spare_bytes;
  uint64_t default_share;

  uint64_t most_pages() const { return std::min(spare_bytes / page_bytes, kMaxPoolPages); }

  // `purpose` and `flag` say who wants the pages, and how to ask for fewer.
  uint64_t checked(uint64_t pages, const std::string& purpose, std::string_view flag) const {
    if (pages <= most_pages()) return pages;
    throw Error("{} does not fit: the weights leave {} and a token takes {}, so at most {} tokens ({}) fit; lower {}",
                purpose, format_bytes(spare_bytes), format_bytes(page_bytes / kPageTokens),
                format_count(most_pages() * kPageTokens), format_bytes(most_pages() * page_bytes), flag);
  }

  uint64_t pages_for_tokens(uint64_t tokens, std::string_view what, std::string_view flag) const {
    const uint64_t pages = tokens / kPageTokens + (tokens % kPageTokens != 0 ? 1 : 0);
    return checked(pages, fmt::format("a {} of {} tokens", what, format_count(tokens)), flag);
  }

  uint64_t pages_for(const MemoryWishes& wishes) const {
    if (wishes.pool_tokens) return pages_for_tokens(*wishes.pool_tokens, "pool", "--kv-tokens");
    if (wishes.pool_bytes) {
      return checked(*wishes.pool_bytes / page_bytes, "a pool of " + format_bytes(*wishes.pool_bytes), "--kv-size");
    }
    const uint64_t usual = std::min(spare_bytes / default_share / page_bytes, kMaxPoolPages);
    return std::max(usual, pages_for_tokens(wishes.context_tokens.value_or(0), "context", "--context"));
  }
};

void check_wishes(const MemoryWishes& wishes, uint64_t model_context, uint64_t page_bytes) {
  if (wishes.pool_bytes && wishes.pool_tokens) throw Error("give --kv-size or --kv-tokens, not both");
  if (wishes.pool_tokens == 0U) throw Error("--kv-tokens is 0; it must be at least 1");
  if (wishes.pool_bytes && *wishes.pool_bytes < page_bytes) {
    throw Error("--kv-size is {}; it must be at least {}, which is one page of {} tokens",
                format_bytes(*wishes.pool_bytes), format_bytes(page_bytes), kPageTokens);
  }
  if (wishes.context_tokens && (*wishes.context_tokens == 0 || *wishes.context_tokens > model_context)) {
    throw Error("--context is {}; this model allows from 1 to {} tokens", format_count(*wishes.context_tokens),
                format_count(model_context));
  }
}

Error no_room(uint64_t weights_bytes, uint64_t token_bytes, const MemoryRoom& room) {
  if (!room.is_vram) {
    return Error(
        "the weights take {}, which leaves no room for a pool in the {} of memory that is available; free "
        "some memory, or use a smaller model or quantisation",
        format_bytes(weights_bytes), format_bytes(room.available_bytes));
  }
  const uint64_t rest_bytes = std::min(room.working_bytes + kModestPoolTokens * token_bytes, room.available_bytes);
  return Error(
      "the weights take {} and steps need {} more, but the GPU has {} free; weights of up to {} would fit with a pool "
      "of {} tokens, so use a smaller model or quantisation, or --device cpu",
      format_bytes(weights_bytes), format_bytes(room.working_bytes), format_bytes(room.available_bytes),
      format_bytes(room.available_bytes - rest_bytes), format_count(kModestPoolTokens));
}

}  // namespace

MemoryPlan plan_memory(const Architecture& architecture, uint64_t weights_bytes, const MemoryRoom& room,
                       const MemoryWishes& wishes) {
  const uint64_t token_bytes = 2 * kKvValueBytes * architecture.layers * architecture.kv_heads * architecture.head_dim;
  const uint64_t page_bytes = token_bytes * kPageTokens;
  check_wishes(wishes, architecture.context, page_bytes);

  const uint64_t taken_bytes = weights_bytes + room.working_bytes;
  const PoolSizer sizer{page_bytes, room.available_bytes - taken_bytes, room.is_vram ? 1 : kDefaultPoolShare};
  const uint64_t pages = taken_bytes < room.available_bytes ? sizer.pages_for(wishes) : 0;
  if (pages == 0) throw no_room(weights_bytes, token_bytes, room);

  const uint64_t pool_tokens = pages * kPageTokens;
  const uint64_t context = wishes.context_tokens.value_or(std::min<uint64_t>(architecture.context, pool_tokens));
  if (context > pool_tokens) {
    throw Error("a context of {} tokens takes {}, but the pool holds {} tokens; lower --context or raise {}",
                format_count(context), format_bytes(round_up<uint64_t>(context, kPageTokens) * token_bytes),
                format_count(pool_tokens), wishes.pool_bytes ? "--kv-size" : "--kv-tokens");
  }
  return {.weights_bytes = weights_bytes,
          .kv_bytes_per_token = token_bytes,
          .pool_bytes = pages * page_bytes,
          .pool_pages = static_cast<int>(pages),
          .context_tokens = static_cast<int>(context)};
}

MemoryPlan plan_memory(const Checkpoint& checkpoint, Backend& backend, const MemoryWishes& wishes) {
  const Architecture& architecture = checkpoint.architecture;
  Vram* vram = backend.vram();
  if (!vram) return plan_memory(architecture, checkpoint.weights_bytes(), {available_memory_bytes()}, wishes);

  uint64_t weights_bytes = 0;
  int rows = (architecture.heads + 2 * architecture.kv_heads) * architecture.head_dim, columns = 0;
  for (const TensorView& tensor : checkpoint.tensors()) {
    weights_bytes += tensor.rows == 1 ? tensor.columns * sizeof(float) : vram->matrix_bytes(tensor);
    rows = std::max(rows, static_cast<int>(tensor.rows));
    columns = std::max(columns, static_cast<int>(tensor.columns));
  }
  const uint64_t working_bytes =
      Model::activation_bytes(architecture, backend.max_batch_tokens()) + vram->working_bytes(rows, columns);
  return plan_memory(architecture, weights_bytes, {vram->free_bytes(), working_bytes, /*is_vram=*/true}, wishes);
}

}  // namespace pagoda
