// The pages of one sequence, in order.
#pragma once

#include <span>
#include <vector>

#include "base/ids.h"
#include "kvpool/prefix_tree.h"

namespace pagoda {

// Holds a reference to each of its pages, so only the pool changes it and it cannot be copied.
class BlockTable {
 public:
  explicit BlockTable(CacheGroup group) : group_(group) {}
  BlockTable(BlockTable&&) = default;

  std::span<const PageId> pages() const { return pages_; }

  // The tokens whose keys and values are in the pages. A shared last page may hold more, which are not this table's.
  int computed() const { return computed_; }
  int full_pages() const { return computed_ / kPageTokens; }

  // Where the page of the next token hangs in the prefix tree.
  Branch branch() const {
    if (full_pages() == 0) return {group_, std::nullopt};
    return {group_, pages_[full_pages() - 1]};
  }

 private:
  friend class Pool;

  CacheGroup group_;
  std::vector<PageId> pages_;
  int computed_ = 0;
};

}  // namespace pagoda
