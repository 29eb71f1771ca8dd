#include "kvpool/prefix_tree.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace pagoda {

PrefixTree::Label::Label(PageId labelled, CacheGroup of_group, std::span<const TokenId> tokens)
    : group(of_group), page(labelled), filled(static_cast<int>(tokens.size())) {
  PAGODA_CHECK(filled <= kPageTokens);
  std::ranges::copy(tokens, slots.begin());
}

bool PrefixTree::Label::operator<(const Label& other) const {
  if (group != other.group) return group < other.group;
  return std::ranges::lexicographical_compare(std::span(slots).first(filled),
                                              std::span(other.slots).first(other.filled));
}

int PrefixTree::Label::tokens_in_common(const Label& other) const {
  if (group != other.group) return 0;
  const auto comparable = std::span(slots).first(std::min(filled, other.filled));
  return static_cast<int>(std::ranges::mismatch(comparable, other.slots).in1 - comparable.begin());
}

PrefixTree::Match PrefixTree::find(Branch branch, std::span<const TokenId> tokens) const {
  const Label wanted(PageId{}, branch.group, tokens);
  const Siblings& siblings = children(branch.parent);
  const auto next = siblings.lower_bound(wanted);
  Match before;
  Match after;
  if (next != siblings.begin()) before = {std::prev(next)->page, std::prev(next)->tokens_in_common(wanted)};
  if (next != siblings.end()) after = {next->page, next->tokens_in_common(wanted)};
  return before.tokens >= after.tokens ? before : after;
}

void PrefixTree::put(PageId page, Branch branch, std::span<const TokenId> tokens) {
  if (index_of(page) >= nodes_.size()) nodes_.resize(index_of(page) + 1);
  Node& entry = nodes_[index_of(page)];
  Siblings& siblings = children(branch.parent);
  const Label label(page, branch.group, tokens);
  if (entry.label) {
    auto recycled = siblings.extract(*entry.label);  // so that decoding a token allocates nothing
    recycled.value() = label;
    entry.label = siblings.insert(std::move(recycled));
  } else {
    entry.label = siblings.insert(label);
    entry.parent = branch.parent;
  }
}

void PrefixTree::erase(PageId page) {
  if (filled(page) == 0) return;
  Node& entry = nodes_[index_of(page)];
  PAGODA_CHECK(entry.children.empty());
  children(entry.parent).erase(*entry.label);
  entry.label.reset();
}

int PrefixTree::filled(PageId page) const {
  return index_of(page) < nodes_.size() && node(page).label ? (*node(page).label)->filled : 0;
}

Branch PrefixTree::branch(PageId page) const { return {(*node(page).label)->group, node(page).parent}; }

bool PrefixTree::is_covered(PageId page) const {
  const Siblings& siblings = children(node(page).parent);
  const auto label = *node(page).label;
  return (label != siblings.begin() && std::prev(label)->covers(*label)) ||
         (std::next(label) != siblings.end() && std::next(label)->covers(*label));
}

std::optional<PageId> PrefixTree::covered_neighbour(PageId page) const {
  const auto label = *node(page).label;
  if (label == children(node(page).parent).begin() || !label->covers(*std::prev(label))) return std::nullopt;
  return std::prev(label)->page;
}

}  // namespace pagoda
