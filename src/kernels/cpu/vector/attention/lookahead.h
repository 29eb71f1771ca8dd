// Fetches the pages of the next block, a little at a time, while this one is being worked on.
#pragma once

#include <array>

#include "base/units.h"
#include "kernels/cpu/attention_kernels.h"

namespace pagoda::cpu {

// Where one head lies in each page of a block.
using BlockPages = std::array<const std::byte*, kBlockPages>;

class BlockLookahead {
 public:
  // It will be done after this many calls of `fetch`.
  BlockLookahead(const BlockPages& pages, int head_bytes, int calls)
      : pages_(pages),
        head_bytes_(head_bytes),
        step_bytes_(round_up(ceil_div(kBlockPages * head_bytes, calls), kCacheLineBytes)),
        next_(pages[0]),
        page_end_(next_ + head_bytes) {}

  [[gnu::always_inline]] void fetch() {
    if (!next_) return;
    const std::byte* line = next_;
    const std::byte* end = next_ += step_bytes_;
    do {
      __builtin_prefetch(line, 0, 3);
      line += kCacheLineBytes;
    } while (line < end);
    if (end >= page_end_) [[unlikely]]
      turn_page();
  }

 private:
  [[gnu::always_inline]] void turn_page() {
    next_ = ++page_ < kBlockPages ? pages_[page_] : nullptr;
    if (next_) page_end_ = next_ + head_bytes_;
  }

  BlockPages pages_;
  int head_bytes_;
  int step_bytes_;
  int page_ = 0;
  const std::byte* next_;
  const std::byte* page_end_;
};

}  // namespace pagoda::cpu
