#include "kvpool/prefix_tree.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace pagoda {
namespace {

Label make_label(const Scope& scope, std::span<const TokenId> tokens, Block* block) {
  PAGODA_CHECK(tokens.size() <= kPageTokens);
  Label label{.scope = scope, .filled = static_cast<int>(tokens.size()), .block = block};
  std::ranges::copy(tokens, label.slots.begin());
  return label;
}

int tokens_in_common(const Label& a, const Label& b) {
  if (a.scope != b.scope) return 0;
  return static_cast<int>(std::ranges::mismatch(a.tokens(), b.tokens()).in1 - a.tokens().begin());
}

bool covers(const Label& label, const Label& other) {
  return other.filled < kPageTokens && tokens_in_common(label, other) == other.filled;
}

}  // namespace

bool Label::operator<(const Label& other) const {
  if (scope != other.scope) return scope < other.scope;
  return std::ranges::lexicographical_compare(tokens(), other.tokens());
}

std::span<const TokenId> tokens_of_block(std::span<const TokenId> tokens, int index) {
  const auto rest = tokens.subspan(static_cast<size_t>(index) * kPageTokens);
  return rest.first(std::min<size_t>(rest.size(), kPageTokens));
}

Block& PrefixTree::make(const Footprint& footprint) {
  if (ended_.empty()) ended_.push_back(&blocks_.emplace_back());
  Block& block = *ended_.back();
  ended_.pop_back();
  for (const PartKind kind : kPartKinds) {
    block.parts[kind].block = &block;
    block.parts[kind].size = pages_of(footprint, kind);
  }
  return block;
}

void PrefixTree::put(Block& block, const Branch& branch, std::span<const TokenId> tokens) {
  std::multiset<Label>& siblings = children(branch.parent);
  const Label label = make_label(branch.scope, tokens, &block);
  if (block.label) {
    const auto old = *block.label;
    if (std::next(old) == siblings.end() || label < *std::next(old)) {  // nearly every decoded token
      old->filled = label.filled;
      old->slots = label.slots;
      return;
    }
    siblings.erase(old);
  }
  block.label = siblings.insert(label);
  block.parent = branch.parent;
}

bool PrefixTree::is_kept(const Block& block) {
  const auto keeps = [](const Part& part) {
    return part.references > 0 || part.place != Whereabouts::kNowhere || part.on_disk;
  };
  return block.offered || !block.children.empty() || std::ranges::any_of(block.parts, keeps);
}

void PrefixTree::prune(Block& block) {
  for (Block* next = &block; next && !is_kept(*next); next = std::exchange(next->parent, nullptr)) {
    if (next->label) children(next->parent).erase(*std::exchange(next->label, std::nullopt));
    ended_.push_back(next);
  }
}

PrefixTree::Match PrefixTree::find(const Branch& branch, std::span<const TokenId> tokens) const {
  const Label wanted = make_label(branch.scope, tokens, nullptr);
  const std::multiset<Label>& siblings = children(branch.parent);
  const auto next = siblings.lower_bound(wanted);
  Match before;
  Match after;
  if (next != siblings.begin()) before = {std::prev(next)->block, tokens_in_common(*std::prev(next), wanted)};
  if (next != siblings.end()) after = {next->block, tokens_in_common(*next, wanted)};
  return before.tokens >= after.tokens ? before : after;
}

bool PrefixTree::is_covered(const Block& block) const {
  if (block.is_full()) return false;
  const std::multiset<Label>& siblings = children(block.parent);
  const auto label = *block.label;
  return (label != siblings.begin() && covers(*std::prev(label), *label)) ||
         (std::next(label) != siblings.end() && covers(*std::next(label), *label));
}

Block* PrefixTree::covered_neighbour(const Block& block) const {
  const auto label = *block.label;
  if (label == children(block.parent).begin() || !covers(*label, *std::prev(label))) return nullptr;
  return std::prev(label)->block;
}

}  // namespace pagoda
