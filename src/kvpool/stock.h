// The pages of the pool and of the host's memory: which part has them, who holds it, and what eviction does with it.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/histogram.h"
#include "kvpool/block.h"
#include "kvpool/ledger.h"
#include "kvpool/page_map.h"
#include "kvpool/prefix_tree.h"

namespace pagoda {

// A whole page, between the pool and the host's memory. Moves are made in order, and before the step's copies.
struct PageMove {
  PageId page;
  PageId host_page;
  bool to_host;
};

// In pages, but for the slots.
struct PageCounters {
  int shared = 0;
  int64_t saved = 0;
  int64_t filled_slots = 0;  // of the pages in use
  uint64_t restored_from_host = 0;
  uint64_t evictions = 0;
  Histogram eviction_age_seconds;
};

// A page of the pool is free, in use by at least one table, or cached.
class Stock {
 public:
  Stock(PrefixTree& tree, int pool_pages, int host_pages) : tree_(tree), pool_(pool_pages), host_(host_pages) {}

  void set_time(double seconds) { now_ = seconds; }

  // A part that is not in the pool must next be given pages, by `allocate` or `fetch`. Those may evict.
  void hold(Part& part, const Share& share);
  void allocate(Part& part, const Share& share);  // the pages that were freed last, in the same order
  void fetch(Part& part, const Share& share);     // from the host's memory, or else it begins to load

  // The last to drop a part leaves it cached, if it can be of use. These three may end its block.
  void drop(Part& part, const Share& share, bool wanted);
  void evict(Part& part);    // a cached one, to the host's memory if there is any
  void discard(Part& part);  // a cached one, in either tier

  // As the tree's, for a block that one table holds. What it now covers is discarded.
  void put(Block& block, const Branch& branch, std::span<const TokenId> tokens);

  std::vector<PageMove> take_moves() { return std::exchange(moves_, {}); }

  int total_pages() const { return pool_.total; }
  int touched_pages() const { return pool_.touched; }
  int free_pages() const { return pool_.free_pages(); }
  int pages_in_use() const { return pool_.ledger.pages_in_use(); }
  int cached_pages() const { return pool_.ledger.pages_cached(); }
  int available_pages() const { return free_pages() + cached_pages(); }
  int host_pages() const { return host_.total - host_.free_pages(); }
  int64_t unfilled_slots() const { return int64_t{pages_in_use()} * kPageTokens - counters_.filled_slots; }
  const Ledger& ledger() const { return pool_.ledger; }
  const PageCounters& counters() const { return counters_; }
  PageMap map() const;

  // Checks that each page has one part or is free, and the counts.
  void audit() const;

 private:
  struct Tier {
    explicit Tier(int pages) : total(pages), ledger(pages) {}

    int free_pages() const { return static_cast<int>(freed.size()) + total - touched; }
    void take(std::vector<PageId>& pages, int count);
    void give_back(std::vector<PageId>& pages);

    int total;
    int touched = 0;  // the pages ever used are the lowest; the rest cost no memory
    std::vector<PageId> freed;
    Ledger ledger;
  };

  Tier& tier_of(const Part& part) { return part.place == Whereabouts::kHost ? host_ : pool_; }
  void begin_use(Part& part, const Share& share);
  void count_holder(const Part& part, int change);
  bool make_room_on_host(int pages);
  void strip(Part& part);

  PrefixTree& tree_;
  Tier pool_;
  Tier host_;
  double now_ = 0;
  std::vector<PageMove> moves_;
  PageCounters counters_;
};

}  // namespace pagoda
