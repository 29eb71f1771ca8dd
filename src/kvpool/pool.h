// The books of the KV cache: who holds which page, what can be reused, and what to evict.
#pragma once

#include <list>
#include <span>
#include <vector>

#include "base/ids.h"
#include "kvpool/block_table.h"
#include "kvpool/prefix_tree.h"

namespace pagoda {

// A page is free, in use by at least one table, or cached: in the prefix tree and in no table.
//
// A table goes through `reuse`, then `reserve` and `publish` once a step, then `release`. Where a function takes a
// span of tokens, they are the sequence's from its first.
class Pool {
 public:
  explicit Pool(int pages) : total_pages_(pages) {}

  // Extends the table over as many of `tokens` as anyone has computed, by sharing their pages.
  void reuse(BlockTable& table, std::span<const TokenId> tokens);

  // How many of the available pages `reserve` would take.
  int pages_needed(const BlockTable& table, int tokens) const;

  // Gives the table slots of its own to write, up to a length of `tokens`. If there is no room it changes nothing.
  [[nodiscard]] bool reserve(BlockTable& table, int tokens, std::vector<PageCopy>& copies);

  // Records that the reserved slots now hold `tokens`, for anyone to reuse. A page that turns out to be a duplicate
  // is swapped for the original.
  void publish(BlockTable& table, std::span<const TokenId> tokens);

  // Empties the table. What it has published stays cached.
  void release(BlockTable& table);

  int total_pages() const { return total_pages_; }
  int free_pages() const { return static_cast<int>(free_.size()) + total_pages_ - touched_pages(); }
  int pages_in_use() const { return static_cast<int>(in_use_.size()); }
  int cached_pages() const { return static_cast<int>(cached_.size()); }
  int available_pages() const { return free_pages() + cached_pages(); }
  int touched_pages() const { return static_cast<int>(pages_.size()); }

  // Checks every invariant between steps, given all the tables. Linear in those and in the touched pages.
  void audit(std::span<const BlockTable* const> tables) const;

 private:
  using PageList = std::list<PageId>;

  struct Page {
    int references = 0;
    PageList::iterator link;  // in the list of its state
  };

  bool must_copy_last_page(const BlockTable& table) const;
  int references(PageId page) const { return pages_[index_of(page)].references; }

  PageId allocate();
  void hold(PageId page);
  void drop(PageId page);
  void replace(PageId& held, PageId page);
  void evict(PageId page);
  void move(PageId page, PageList& from, PageList& to);

  int total_pages_;
  std::vector<Page> pages_;  // those ever used, which are the lowest; the rest are free and cost no memory
  PageList free_;            // the most recently freed last
  PageList in_use_;
  PageList cached_;  // the least recently used first, and so every page before its parent
  PrefixTree tree_;  // no two full siblings are equal, and no cached page is covered by a sibling
};

}  // namespace pagoda
