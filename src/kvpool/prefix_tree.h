// Which tokens each block holds, and which block comes before it.
#pragma once

#include <deque>
#include <set>
#include <span>
#include <vector>

#include "kvpool/block.h"

namespace pagoda {

// Where a block hangs in the tree. Equal branches stand for equal tokens all the way back to the first.
struct Branch {
  Scope scope;
  Block* parent = nullptr;

  bool operator==(const Branch&) const = default;
};

// Owns the blocks. Siblings are sorted by their tokens, so the best match for any tokens is next to where they would
// be inserted.
class PrefixTree {
 public:
  struct Match {
    Block* block = nullptr;
    int tokens = 0;  // 0 when no block matches
  };

  PrefixTree() = default;
  PrefixTree(const PrefixTree&) = delete;
  PrefixTree& operator=(const PrefixTree&) = delete;

  // A block without tokens or pages, which is not yet in the tree.
  Block& make(const Footprint& footprint);

  // Adds a block to the tree, or records that it has grown.
  void put(Block& block, const Branch& branch, std::span<const TokenId> tokens);

  // Ends the block if nothing keeps it, and then likewise its parent.
  void prune(Block& block);

  // The block at `branch` that starts with the most of `tokens`, which are at most a page's worth.
  Match find(const Branch& branch, std::span<const TokenId> tokens) const;

  // A block covers a partly filled sibling when it starts with all of that sibling's tokens.
  bool is_covered(const Block& block) const;
  Block* covered_neighbour(const Block& block) const;  // the sibling just before it, if it covers that one

  // With those that have ended, which are blank.
  const std::deque<Block>& blocks() const { return blocks_; }

  static bool is_kept(const Block& block);

 private:
  std::multiset<Label>& children(Block* parent) { return parent ? parent->children : roots_; }
  const std::multiset<Label>& children(const Block* parent) const { return parent ? parent->children : roots_; }

  std::multiset<Label> roots_;  // of all scopes, each scope's together
  std::deque<Block> blocks_;
  std::vector<Block*> ended_;
};

// The tokens of a sequence that belong to its block at `index`.
std::span<const TokenId> tokens_of_block(std::span<const TokenId> tokens, int index);

}  // namespace pagoda
