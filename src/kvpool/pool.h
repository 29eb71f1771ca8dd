// The books of the KV cache: what each sequence holds, what it can reuse, and what it leaves behind.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/ids.h"
#include "kvpool/block_table.h"
#include "kvpool/disk_index.h"
#include "kvpool/prefix_tree.h"
#include "kvpool/stock.h"

namespace pagoda {

struct PoolSizes {
  int pages = 0;
  int host_pages = 0;
  bool has_disk = false;
};

enum class Readiness { kReady, kLoading, kFailed };

// A table goes through `reuse` and `restore`, then `reserve` and `publish` once a step, then `release`. Where a
// function takes a span of tokens, they are the sequence's from its first.
class Pool {
 public:
  explicit Pool(const PoolSizes& sizes);

  void set_time(double seconds) { stock_.set_time(seconds); }

  // Extends the table over as many of `tokens` as anyone has computed, by sharing the pages that are in the pool.
  void reuse(BlockTable& table, std::span<const TokenId> tokens);

  // Likewise, with the pages of every tier, if the pool has room for them. The table may then have to wait for the
  // disk, and must be released if that fails.
  void restore(BlockTable& table, std::span<const TokenId> tokens);
  static Readiness readiness(BlockTable& table);

  // How many of the available pages it takes to reach a length of `tokens`: in one step, or in steps of a page.
  static int pages_at_once(const BlockTable& table, int tokens);
  static int pages_to_reach(const BlockTable& table, int tokens);

  // The length that the table could reach in one step with this many pages.
  static int64_t reach_with(const BlockTable& table, int pages);

  // Gives the table slots of its own to write, up to a length of `tokens`. If there is no room it changes nothing.
  [[nodiscard]] bool reserve(BlockTable& table, int tokens, std::vector<PageCopy>& copies);

  // Records that the reserved slots now hold `tokens`, for anyone to reuse, and lets go of what has left the window.
  // A block that turns out to be a duplicate is swapped for the original.
  void publish(BlockTable& table, std::span<const TokenId> tokens);

  // Empties the table. What it has published stays cached.
  void release(BlockTable& table);

  // What `restore` and `reserve` have moved since the last call.
  std::vector<PageMove> take_moves() { return stock_.take_moves(); }

  const Stock& stock() const { return stock_; }
  DiskIndex& disk() { return disk_; }
  const DiskIndex& disk() const { return disk_; }
  uint64_t copied_pages() const { return copied_pages_; }
  size_t blocks() const { return tree_.blocks().size(); }

  // Checks every invariant between steps, given all the tables. Linear in those and in `blocks`.
  void audit(std::span<const BlockTable* const> tables) const;

 private:
  enum class Reach { kPool, kAllTiers };

  static bool is_within(Reach reach, const Part& part);
  static int blocks_needed(const BlockTable& table, int tokens);
  int look_up(BlockTable& table, std::span<const TokenId> tokens, Reach reach);
  std::vector<Part*> parts_found(const BlockTable& table, int tokens) const;
  void take_found(BlockTable& table, int tokens, std::span<Part* const> parts);

  Block& make_block(BlockTable& table);
  void copy_open_block(BlockTable& table, std::vector<PageCopy>& copies);
  void swap_for_twin(BlockTable& table, int index, Block& twin);
  void drop(BlockTable& table, int index, PartKind kind);
  void drop_last_block(BlockTable& table);
  void slide_window(BlockTable& table, int begin);
  void sweep(BlockTable& table);

  PrefixTree tree_;
  Stock stock_;
  DiskIndex disk_;
  uint64_t copied_pages_ = 0;
  std::vector<Block*> found_;  // by the last `look_up`, from the table's first block that is not full
};

}  // namespace pagoda
