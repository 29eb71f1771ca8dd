// The ids that cross layers, and the page that some of them name.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pagoda {

using TokenId = int32_t;

// A step may be planned while the one before it runs. Until then, a token that one of its draws will give is pending.
constexpr TokenId pending_token(int draw) { return -1 - draw; }
constexpr bool is_pending(TokenId token) { return token < 0; }
constexpr int draw_of(TokenId pending) { return -1 - pending; }

// The most that run at once, and so the most draws in a step.
inline constexpr int kMaxSequences = 256;

enum class PageId : uint32_t {};
enum class RequestId : uint64_t {};

// Pages are reused only within one cache group.
enum class CacheGroup : uint64_t {};

// In a window group's block table, in place of a page that no query can see any more.
inline constexpr PageId kNoPage{UINT32_MAX};

// A model's adapters are numbered from 0.
inline constexpr int kNoAdapter = -1;

constexpr size_t index_of(PageId page) { return static_cast<size_t>(page); }

// The tokens in a page: one AVX-512 vector of attention scores, and one tensor-core tile.
inline constexpr int kPageTokens = 16;

// The first `tokens` slots of a page, in all its layers. A step's copies are made in order, and before anything else is
// written: a source may have been handed out again since.
struct PageCopy {
  PageId from;
  PageId to;
  int tokens;
};

}  // namespace pagoda
