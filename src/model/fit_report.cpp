#include "model/fit_report.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"

namespace pagoda {
namespace {

// Far above any real model, and low enough that the searches cannot overflow.
constexpr uint64_t kMaxTokenBytes = 1ULL << 24;
constexpr uint64_t kMaxUserBytes = 1ULL << 43;

Json figures(const ModelSize& model, const Demand& demand, std::optional<uint64_t> memory_bytes) {
  const MemoryEstimate estimate = estimate_memory(model, demand);
  Json report{{"cache_type_k", info(demand.types.keys).name},
              {"cache_type_v", info(demand.types.values).name},
              {"kv_bytes_per_token", kv_bytes_per_token(model.architecture, demand.types)},
              {"weights_bytes", estimate.weights_bytes},
              {"kv_bytes", estimate.kv_bytes},
              {"overhead_bytes", estimate.overhead_bytes},
              {"total_bytes", estimate.total_bytes()}};
  if (!memory_bytes) return report;
  report["fits"] = estimate.total_bytes() <= *memory_bytes;
  report["longest_context"] = longest_context(model, demand, *memory_bytes);
  report["most_users"] = most_users(model, demand, *memory_bytes);
  return report;
}

}  // namespace

Json report_fit(const ModelSize& model, const Demand& demand, std::optional<uint64_t> memory_bytes) {
  const uint64_t token_bytes = kv_bytes_per_token(model.architecture, {});
  if (token_bytes > kMaxTokenBytes || token_bytes * demand.context_tokens > kMaxUserBytes) {
    throw Error("{} tokens of {} each are beyond any machine; check the context and the model's dimensions",
                format_count(demand.context_tokens), format_bytes(token_bytes));
  }
  Json report{{"context_tokens", demand.context_tokens}, {"users", demand.users}};
  report.update(figures(model, demand, memory_bytes));
  if (!memory_bytes) return report;
  report["memory_bytes"] = *memory_bytes;
  const Demand in_8_bits{demand.context_tokens, demand.users, {CacheType::kQ8_0, CacheType::kQ8_0}};
  report["with_8_bit_cache"] = figures(model, in_8_bits, memory_bytes);
  return report;
}

}  // namespace pagoda
