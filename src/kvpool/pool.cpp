#include "kvpool/pool.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "base/error.h"
#include "base/units.h"

namespace pagoda {

Pool::Pool(const PoolSizes& sizes) : stock_(tree_, sizes.pages, sizes.host_pages), disk_(tree_, sizes.has_disk) {}

void Pool::reuse(BlockTable& table, std::span<const TokenId> tokens) {
  if (table.computed_ >= std::ssize(tokens)) return;
  const int length = look_up(table, tokens, Reach::kPool);
  if (length > table.computed_) take_found(table, length, parts_found(table, length));
}

void Pool::restore(BlockTable& table, std::span<const TokenId> tokens) {
  const int length = look_up(table, tokens, Reach::kAllTiers);
  if (length == table.computed_) return;
  const std::vector<Part*> parts = parts_found(table, length);
  int pages = 0;
  for (const Part* part : parts) pages += part->references == 0 ? part->size : 0;
  if (pages > stock_.available_pages()) return;
  table.loading_begin_ = table.full_blocks();
  take_found(table, length, parts);
  table.loading_end_ = table.size();
}

Readiness Pool::readiness(BlockTable& table) {
  for (; table.loading_begin_ < table.loading_end_; ++table.loading_begin_) {
    for (const PartKind kind : kPartKinds) {
      const Part& part = table.blocks_[table.loading_begin_]->parts[kind];
      if (!table.holds(table.loading_begin_, kind) || part.place != Whereabouts::kLoading) continue;
      return part.on_disk ? Readiness::kLoading : Readiness::kFailed;
    }
  }
  return Readiness::kReady;
}

bool Pool::is_within(Reach reach, const Part& part) {
  if (part.size == 0 || part.place == Whereabouts::kPool) return true;
  return reach == Reach::kAllTiers && (part.place == Whereabouts::kHost || part.on_disk);
}

// Returns the greatest length that has all its full parts, and the window parts of its window.
int Pool::look_up(BlockTable& table, std::span<const TokenId> tokens, Reach reach) {
  found_.clear();
  int length = table.computed_;
  int windows_begin = 0;  // the blocks from here on have their window parts
  Branch branch = table.branch();
  for (int index = table.full_blocks(); index * kPageTokens < std::ssize(tokens); ++index) {
    const auto [block, matched] = tree_.find(branch, tokens_of_block(tokens, index));
    if (matched < kPageTokens) reach = Reach::kPool;  // a few tokens are quicker to compute than to wait for
    if (matched == 0 || !is_within(reach, block->parts[kFullPart])) break;
    found_.push_back(block);
    const int end = index * kPageTokens + matched;
    table.branch_point_ = std::max(table.branch_point_, end);
    if (!is_within(reach, block->parts[kWindowPart])) windows_begin = index + 1;
    if (windows_begin <= table.footprint_.window_begin(end)) length = std::max(length, end);
    if (matched < kPageTokens) break;
    branch.parent = block;
  }
  return length;
}

// What the table would hold of the blocks that were found, at a length of `tokens`.
std::vector<Part*> Pool::parts_found(const BlockTable& table, int tokens) const {
  std::vector<Part*> parts;
  const int window_begin = table.footprint_.window_begin(tokens);
  for (int index = table.full_blocks(); index * kPageTokens < tokens; ++index) {
    auto& [full, window] = found_[index - table.full_blocks()]->parts;
    parts.push_back(&full);
    if (window.size > 0 && index >= window_begin) parts.push_back(&window);
  }
  return parts;
}

// All are held before any is fetched, so that making room for one evicts no other.
void Pool::take_found(BlockTable& table, int tokens, std::span<Part* const> parts) {
  for (Part* part : parts) stock_.hold(*part, table.share_);
  if (table.has_open_block()) drop_last_block(table);
  slide_window(table, table.footprint_.window_begin(tokens));
  table.swept_ = table.window_begin_;
  for (Part* part : parts) {
    if (part->size == 0 || part->has_pool_pages()) continue;
    stock_.fetch(*part, table.share_);
    if (part->place == Whereabouts::kLoading) disk_.ask_for(*part);
  }
  for (auto block = found_.begin(); table.size() * kPageTokens < tokens; ++block) table.append(**block);
  table.computed_ = tokens;
}

// Copying a block that nobody else holds needs no room, as the original can be evicted.
int Pool::blocks_needed(const BlockTable& table, int tokens) {
  const bool shares_open_block = table.has_open_block() && table.blocks_.back()->parts[kFullPart].references > 1;
  return ceil_div(tokens, kPageTokens) - table.size() + (shares_open_block ? 1 : 0);
}

int Pool::pages_at_once(const BlockTable& table, int tokens) {
  return blocks_needed(table, tokens) * table.footprint_.groups();
}

int Pool::pages_to_reach(const BlockTable& table, int tokens) {
  const Footprint& footprint = table.footprint_;
  const int blocks = blocks_needed(table, tokens);
  const int window_growth = footprint.window_pages() - (table.size() - table.window_begin_);
  return blocks * footprint.full_groups + std::min(blocks, window_growth) * footprint.window_groups;
}

int64_t Pool::reach_with(const BlockTable& table, int pages) {
  return int64_t{kPageTokens} * (pages / table.footprint_.groups() - blocks_needed(table, 0));
}

bool Pool::reserve(BlockTable& table, int tokens, std::vector<PageCopy>& copies) {
  PAGODA_CHECK(tokens > table.computed_ && table.size() == ceil_div(table.computed_, kPageTokens));
  if (pages_at_once(table, tokens) > stock_.available_pages()) return false;
  if (table.has_open_block()) {
    // Writing in place must disturb neither another table nor tokens that are cached further on in the block.
    const Block& open = *table.blocks_.back();
    const bool is_alone = open.parts[kFullPart].references == 1 && open.filled() == table.computed_ % kPageTokens;
    if (!is_alone) copy_open_block(table, copies);
  }
  while (table.size() * kPageTokens < tokens) table.append(make_block(table));
  return true;
}

Block& Pool::make_block(BlockTable& table) {
  Block& block = tree_.make(table.footprint_);
  for (const PartKind kind : kPartKinds) {
    if (!table.holds(table.size(), kind)) continue;
    stock_.hold(block.parts[kind], table.share_);
    stock_.allocate(block.parts[kind], table.share_);
  }
  return block;
}

// Where there is no other room, the copy takes the very pages of the original, so that a sequence can fill the pool.
void Pool::copy_open_block(BlockTable& table, std::vector<PageCopy>& copies) {
  Block& original = *table.blocks_.back();
  if (stock_.available_pages() < table.footprint_.groups()) {
    for (const PartKind kind : {kWindowPart, kFullPart}) {
      drop(table, table.size() - 1, kind);
      if (original.parts[kind].place == Whereabouts::kPool) stock_.evict(original.parts[kind]);
    }
    table.blocks_.pop_back();
    return table.append(make_block(table));
  }
  Block& copy = make_block(table);
  for (const PartKind kind : kPartKinds) {
    const std::vector<PageId>& from = original.parts[kind].pages;
    const std::vector<PageId>& to = copy.parts[kind].pages;
    for (size_t i = 0; i < to.size(); ++i) copies.push_back({from[i], to[i], table.computed_ % kPageTokens});
    copied_pages_ += to.size();
  }
  drop_last_block(table);
  table.append(copy);
}

void Pool::publish(BlockTable& table, std::span<const TokenId> tokens) {
  PAGODA_CHECK(ceil_div(tokens.size(), kPageTokens) == table.blocks_.size());
  const bool reads_prompt = table.computed_ < table.prompt_tokens_;
  while (table.computed_ < std::ssize(tokens)) {
    const int index = table.full_blocks();
    const auto content = tokens_of_block(tokens, index);
    const auto twin = content.size() == kPageTokens ? tree_.find(table.branch(), content) : PrefixTree::Match{};
    if (twin.tokens == kPageTokens && !twin.block->is_loading()) {
      swap_for_twin(table, index, *twin.block);
    } else {
      stock_.put(*table.blocks_[index], table.branch(), content);
    }
    table.computed_ = index * kPageTokens + static_cast<int>(content.size());
  }
  if (reads_prompt && table.computed_ >= table.prompt_tokens_) disk_.offer(table.branch().parent);
  sweep(table);
  slide_window(table, table.footprint_.window_begin(table.computed_));
}

// A part that the twin does not have in the pool gets the pages that the table has just filled.
void Pool::swap_for_twin(BlockTable& table, int index, Block& twin) {
  for (const PartKind kind : {kWindowPart, kFullPart}) {
    if (!table.holds(index, kind)) continue;
    Part& part = twin.parts[kind];
    stock_.hold(part, table.share_);
    drop(table, index, kind);
    if (part.place != Whereabouts::kPool) stock_.allocate(part, table.share_);
  }
  table.blocks_[index] = &twin;
  for (const PartKind kind : kPartKinds) table.list_pages(index, kind);
}

void Pool::release(BlockTable& table) {
  disk_.offer(table.branch().parent);
  sweep(table);
  table.last_token_ = table.computed_;
  while (!table.blocks_.empty()) {  // from the end, so that eviction takes leaves first
    // A marked window that the table has left is renewed, to last as long as the full parts before it.
    Part& window = table.blocks_.back()->parts[kWindowPart];
    if (const int index = table.size() - 1;
        !table.holds(index, kWindowPart) && window.place == Whereabouts::kPool && table.marks(index)) {
      stock_.hold(window, table.share_);
      drop(table, index, kWindowPart);
    }
    drop_last_block(table);
  }
  table.pages_.clear();
  table.computed_ = table.last_token_ = 0;
  table.window_begin_ = table.swept_ = table.loading_begin_ = table.loading_end_ = 0;
}

void Pool::drop(BlockTable& table, int index, PartKind kind) {
  if (kind == kWindowPart && table.footprint_.window_groups == 0) return;
  stock_.drop(table.blocks_[index]->parts[kind], table.share_, kind == kFullPart || table.marks(index));
}

void Pool::drop_last_block(BlockTable& table) {
  const int index = table.size() - 1;
  if (table.holds(index, kWindowPart)) drop(table, index, kWindowPart);
  drop(table, index, kFullPart);
  table.blocks_.pop_back();
}

void Pool::slide_window(BlockTable& table, int begin) {
  if (table.footprint_.window_groups == 0) return;
  for (int index = std::exchange(table.window_begin_, begin); index < std::min(begin, table.size()); ++index) {
    drop(table, index, kWindowPart);
    table.list_pages(index, kWindowPart);
  }
}

// Frees what has left the window a step ago. Until then, those who follow the same prompt may want it.
void Pool::sweep(BlockTable& table) {
  for (const int end = table.sweep_end(); table.swept_ < end; ++table.swept_) {
    if (table.may_branch_in(table.swept_)) continue;
    Part& part = table.blocks_[table.swept_]->parts[kWindowPart];
    if (part.place == Whereabouts::kPool && part.references == 0 && !part.wanted) stock_.discard(part);
  }
}

void Pool::audit(std::span<const BlockTable* const> tables) const {
  std::unordered_map<const Part*, int> holders;
  for (const BlockTable* table : tables) {
    PAGODA_CHECK(table->size() == ceil_div(table->computed_, kPageTokens));
    for (int index = 0; index < table->size(); ++index) {
      const Block& block = *table->blocks_[index];
      PAGODA_CHECK(block.filled() >= std::min(table->computed_ - index * kPageTokens, kPageTokens));
      PAGODA_CHECK(block.parent == (index == 0 ? nullptr : table->blocks_[index - 1]));
      PAGODA_CHECK((*block.label)->scope == table->scope_);
      for (const PartKind kind : kPartKinds) holders[&block.parts[kind]] += table->holds(index, kind) ? 1 : 0;
    }
  }
  for (const Block& block : tree_.blocks()) {
    for (const Part& part : block.parts)
      PAGODA_CHECK(part.references == (holders.contains(&part) ? holders[&part] : 0));
  }
  stock_.audit();
}

}  // namespace pagoda
