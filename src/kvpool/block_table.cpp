#include "kvpool/block_table.h"

#include <algorithm>
#include <utility>

#include "base/units.h"

namespace pagoda {
namespace {

constexpr size_t kGrowthBlocks = 16;

// A chat's next turn may part from this one a little early: templates rewrite the opening of an answer.
constexpr int kMarkSlackTokens = 64;

// Any more, and a long sequence would leave over a quarter of what full layers take.
constexpr int kLastStretchTokens = 1024;

}  // namespace

void BlockTable::append(Block& block) {
  const size_t groups = footprint_.groups();
  if (const size_t length = pages_.size() / groups; length == blocks_.size()) {
    const size_t longer = length + std::max(kGrowthBlocks, length / 8);
    std::vector<PageId> pages(groups * longer, kNoPage);
    for (size_t group = 0; group < groups; ++group) {
      std::copy_n(pages_.data() + group * length, length, pages.data() + group * longer);
    }
    pages_ = std::move(pages);
  }
  blocks_.push_back(&block);
  for (const PartKind kind : kPartKinds) list_pages(size() - 1, kind);
}

void BlockTable::list_pages(int index, PartKind kind) {
  const Part& part = blocks_[index]->parts[kind];
  const size_t length = pages_.size() / footprint_.groups();
  const int first_group = kind == kFullPart ? 0 : footprint_.full_groups;
  for (int i = 0; i < part.size; ++i) {
    pages_[(first_group + i) * length + index] = holds(index, kind) ? part.pages[i] : kNoPage;
  }
}

bool BlockTable::marks(int index) const {
  const auto needs_it = [&](int position) {
    return index * kPageTokens < position && index >= footprint_.window_begin(std::max(0, position - kMarkSlackTokens));
  };
  return needs_it(prompt_tokens_) || needs_it(branch_point_) || needs_it(last_token_);
}

bool BlockTable::may_branch_in(int index) const {
  return index * kPageTokens < prompt_tokens_ &&
         index >= footprint_.window_begin(std::max(0, prompt_tokens_ - kLastStretchTokens));
}

int BlockTable::sweep_end() const { return window_begin_ - kMarkSlackTokens / kPageTokens; }

}  // namespace pagoda
