// The blocks of one sequence, in order, and their pages as the model wants them.
#pragma once

#include <span>
#include <vector>

#include "base/ids.h"
#include "kvpool/block.h"
#include "kvpool/prefix_tree.h"

namespace pagoda {

// Holds the full part of each of its blocks, and the window part of those in its window. So only the pool changes it,
// and it cannot be copied.
class BlockTable {
 public:
  BlockTable(const Footprint& footprint, const Scope& scope, const Share& share, int prompt_tokens)
      : footprint_(footprint), scope_(scope), share_(share), prompt_tokens_(prompt_tokens) {}
  BlockTable(BlockTable&&) = default;

  // A table for each group, end to end and equally long, with kNoPage before the window and after the last block.
  std::span<const PageId> pages() const {
    return footprint_.groups() == 1 ? std::span(pages_).first(blocks_.size()) : pages_;
  }

  const Footprint& footprint() const { return footprint_; }

  // The tokens whose keys and values are in the pages. A shared last block may hold more, which are not this table's.
  int computed() const { return computed_; }
  int full_blocks() const { return computed_ / kPageTokens; }

  // Where the block of the next token hangs in the prefix tree.
  Branch branch() const { return {scope_, full_blocks() == 0 ? nullptr : blocks_[full_blocks() - 1]}; }

 private:
  friend class Pool;

  int size() const { return static_cast<int>(blocks_.size()); }
  bool has_open_block() const { return computed_ % kPageTokens != 0; }
  bool holds(int index, PartKind kind) const {
    return kind == kFullPart || (footprint_.window_groups > 0 && index >= window_begin_);
  }

  void append(Block& block);
  void list_pages(int index, PartKind kind);

  // Whether another sequence is likely to start where it needs the window part of this block.
  bool marks(int index) const;

  // Whether one might: the block is in the last stretch of the prompt, where a system prompt may have ended.
  bool may_branch_in(int index) const;

  // The first block that the table's last token could still come to mark.
  int sweep_end() const;

  Footprint footprint_;
  Scope scope_;
  Share share_;
  int computed_ = 0;
  std::vector<Block*> blocks_;
  std::vector<PageId> pages_;

  // Indices of blocks.
  int window_begin_ = 0;
  int swept_ = 0;  // the window parts before this have been freed, or left for a reason
  int loading_begin_ = 0;
  int loading_end_ = 0;

  // The positions that `marks` goes by.
  int prompt_tokens_;
  int branch_point_ = 0;  // where it parts from what others have computed
  int last_token_ = 0;    // known only at its release
};

}  // namespace pagoda
