// How keys and values may be stored, and what that costs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/ids.h"

namespace pagoda {

enum class CacheType : uint8_t { kF16, kBF16, kQ8_0, kQ5_0, kQ4_0 };

struct CacheTypeInfo {
  CacheType type;
  std::string_view name;
  int bytes_per_32_values;
};

inline constexpr std::array<CacheTypeInfo, 5> kCacheTypes{{
    {CacheType::kF16, "f16", 64},
    {CacheType::kBF16, "bf16", 64},
    {CacheType::kQ8_0, "q8_0", 34},
    {CacheType::kQ5_0, "q5_0", 22},
    {CacheType::kQ4_0, "q4_0", 18},
}};

constexpr const CacheTypeInfo& info(CacheType type) { return kCacheTypes[static_cast<size_t>(type)]; }

// Each value of a quantised type also takes half a bit of its group's scale.
constexpr int code_bits(CacheType type) { return info(type).bytes_per_32_values / 4; }
constexpr bool is_quantized(CacheType type) { return code_bits(type) < 16; }

struct CacheTypes {
  CacheType keys = CacheType::kF16;
  CacheType values = CacheType::kF16;
  bool operator==(const CacheTypes&) const = default;
};

// The keys, or the values, of one KV head in one layer, for a page's tokens. It is the same on every backend.
constexpr size_t side_bytes(int head_dim, CacheType type) {
  return size_t{kPageTokens} * head_dim * info(type).bytes_per_32_values / 32;
}

constexpr size_t head_bytes(int head_dim, CacheTypes types) {
  return side_bytes(head_dim, types.keys) + side_bytes(head_dim, types.values);
}

}  // namespace pagoda
