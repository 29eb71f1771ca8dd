// The ids that cross layers, and the page that some of them name.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pagoda {

using TokenId = int32_t;

enum class PageId : uint32_t {};
enum class RequestId : uint64_t {};

// Pages are reused only within one cache group.
enum class CacheGroup : uint64_t {};

constexpr size_t index_of(PageId page) { return static_cast<size_t>(page); }

// The tokens in a page: one AVX-512 vector of attention scores, and one tensor-core tile.
inline constexpr int kPageTokens = 16;

// The first `tokens` slots of a page, in every layer. A step's copies are made in order, and before anything else is
// written: a source may have been handed out again since.
struct PageCopy {
  PageId from;
  PageId to;
  int tokens;
};

}  // namespace pagoda
