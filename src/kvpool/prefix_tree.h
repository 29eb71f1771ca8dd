// Which tokens each computed page holds, and which page comes before it.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <set>
#include <span>

#include "base/ids.h"

namespace pagoda {

// Where a page hangs in the tree. Equal branches stand for equal tokens all the way back to the first.
struct Branch {
  CacheGroup group{};
  std::optional<PageId> parent;  // a full page; none at the root of the group

  bool operator==(const Branch&) const = default;
};

// Siblings are sorted by their tokens, so the best match for any tokens is next to where they would be inserted.
class PrefixTree {
 public:
  struct Match {
    PageId page{};
    int tokens = 0;  // 0 when no page matches
  };

  PrefixTree() = default;
  PrefixTree(const PrefixTree&) = delete;
  PrefixTree& operator=(const PrefixTree&) = delete;

  // The page at `branch` that starts with the most of `tokens`, which are at most a page's worth.
  Match find(Branch branch, std::span<const TokenId> tokens) const;

  // Adds a page, or records that it has grown.
  void put(PageId page, Branch branch, std::span<const TokenId> tokens);

  // The page must be a leaf, or not in the tree.
  void erase(PageId page);

  // How many tokens the page holds: 0 when it is not in the tree.
  int filled(PageId page) const;

  // These take a page that is in the tree. A page covers a sibling when it starts with all of that sibling's tokens.
  Branch branch(PageId page) const;
  bool is_covered(PageId page) const;
  std::optional<PageId> covered_neighbour(PageId page) const;  // the sibling just before it, if it covers that one

 private:
  struct Label {
    Label(PageId labelled, CacheGroup of_group, std::span<const TokenId> tokens);

    bool operator<(const Label& other) const;
    int tokens_in_common(const Label& other) const;
    bool covers(const Label& other) const { return tokens_in_common(other) == other.filled; }

    CacheGroup group;
    PageId page;
    int filled;
    std::array<TokenId, kPageTokens> slots{};
  };
  using Siblings = std::multiset<Label>;

  struct Node {
    std::optional<Siblings::iterator> label;  // set while the page is in the tree
    std::optional<PageId> parent;
    Siblings children;
  };

  const Node& node(PageId page) const { return nodes_[index_of(page)]; }
  Siblings& children(std::optional<PageId> page) { return page ? nodes_[index_of(*page)].children : roots_; }
  const Siblings& children(std::optional<PageId> page) const { return page ? node(*page).children : roots_; }

  Siblings roots_;          // of all groups, each group's together
  std::deque<Node> nodes_;  // by page, up to the highest seen
};

}  // namespace pagoda
