#include "kvpool/disk_index.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace pagoda {
namespace {

// Behind a disk that cannot keep up, the oldest have been evicted anyway.
constexpr size_t kMaxOffers = 4096;

bool is_worth_saving(const Part& part) {
  return part.place == Whereabouts::kPool && !part.on_disk && (part.wanted || part.references > 0);
}

std::vector<EntryId> entries_of(std::span<Block* const> path) {
  std::vector<EntryId> entries;
  for (const Block* block : path) {
    for (const Part& part : block->parts) {
      if (part.on_disk) entries.push_back(part.on_disk->entry);
    }
  }
  std::ranges::sort(entries);
  entries.erase(std::ranges::unique(entries).begin(), entries.end());
  return entries;
}

}  // namespace

void DiskIndex::add(EntryId id, const DiskEntry& entry, const Footprint& footprint) {
  if (entries_.contains(id)) return;
  std::vector<Block*> path;
  Branch branch{entry.scope};
  for (int index = 0; index * kPageTokens < std::ssize(entry.tokens); ++index) {
    const auto tokens = tokens_of_block(entry.tokens, index);
    auto [block, matched] = tree_.find(branch, tokens);
    if (matched < kPageTokens) {
      block = &tree_.make(footprint);
      tree_.put(*block, branch, tokens);
    }
    branch.parent = path.emplace_back(block);
  }
  for (const auto& [block, kind] : entry.pieces) enter(id, path[block]->parts[kind]);
  tree_.prune(*path.back());
}

void DiskIndex::enter(EntryId id, Part& part) {
  std::vector<Part*>& parts = entries_[id];
  parts.push_back(part.on_disk ? nullptr : &part);
  if (!part.on_disk) part.on_disk = {id, static_cast<int>(parts.size()) - 1};
}

void DiskIndex::remove(EntryId id) {
  const auto entry = entries_.extract(id);
  if (!entry) return;
  for (Part* part : entry.mapped()) {
    if (!part) continue;
    part->on_disk.reset();
    tree_.prune(*part->block);
  }
}

void DiskIndex::offer(Block* last) {
  if (!has_disk_ || !last) return;
  if (last->offered) {
    // What the cursor has passed may have changed since.
    if (last == offers_.front()) path_.clear();
    return;
  }
  last->offered = true;
  offers_.push_back(last);
  if (offers_.size() > kMaxOffers) end_offer();
}

void DiskIndex::end_offer() {
  Block& last = *offers_.front();
  offers_.pop_front();
  path_.clear();
  last.offered = false;
  tree_.prune(last);
}

DiskIndex::Saving DiskIndex::take_saving(EntryId id, int max_pages) {
  Saving saving;
  if (path_.empty()) {
    for (Block* block = offers_.front(); block; block = block->parent) path_.push_back(block);
    std::ranges::reverse(path_);
    next_part_ = 0;
    saving.renewed = entries_of(path_);
  }
  fill(saving, id, max_pages);
  if (next_part_ == 2 * path_.size()) end_offer();
  return saving;
}

void DiskIndex::fill(Saving& saving, EntryId id, int max_pages) {
  DiskEntry& entry = saving.entry;
  for (; next_part_ < 2 * path_.size(); ++next_part_) {
    const DiskEntry::Piece piece{static_cast<int>(next_part_ / 2), kPartKinds[next_part_ % 2]};
    Part& part = path_[piece.block]->parts[piece.kind];
    if (!is_worth_saving(part)) continue;
    if (std::ssize(saving.pages) + part.size > max_pages) break;
    entry.pieces.push_back(piece);
    saving.pages.insert(saving.pages.end(), part.pages.begin(), part.pages.end());
    enter(id, part);
  }
  if (entry.pieces.empty()) return;
  entry.scope = (*path_.front()->label)->scope;
  for (const Block* block : std::span(path_).first(entry.pieces.back().block + 1)) {
    std::ranges::copy((*block->label)->tokens(), std::back_inserter(entry.tokens));
  }
}

void DiskIndex::ask_for(const Part& part) {
  const auto [entry, piece] = *part.on_disk;
  if (loadings_.empty() || loadings_.back().entry != entry) loadings_.push_back({entry});
  std::vector<int>& pieces = loadings_.back().pieces;
  if (std::ranges::count(pieces, piece) == 0) pieces.push_back(piece);
}

DiskIndex::Loading DiskIndex::take_loading() {
  Loading loading = std::move(loadings_.front());
  loadings_.pop_front();
  return loading;
}

std::span<const PageId> DiskIndex::arrive(const DiskAddress& address) {
  const auto entry = entries_.find(address.entry);
  Part* part = entry == entries_.end() ? nullptr : entry->second[address.piece];
  if (!part || part->place != Whereabouts::kLoading) return {};
  part->place = Whereabouts::kPool;
  restored_pages_ += part->size;
  return part->pages;
}

}  // namespace pagoda
