#include "kvpool/pool.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/units.h"

namespace pagoda {
namespace {

std::span<const TokenId> tokens_of_page(std::span<const TokenId> tokens, int index) {
  const auto rest = tokens.subspan(static_cast<size_t>(index) * kPageTokens);
  return rest.first(std::min<size_t>(rest.size(), kPageTokens));
}

}  // namespace

void Pool::reuse(BlockTable& table, std::span<const TokenId> tokens) {
  while (table.computed_ < std::ssize(tokens)) {
    const int index = table.full_pages();
    const PrefixTree::Match match = tree_.find(table.branch(), tokens_of_page(tokens, index));
    if (match.tokens <= table.computed_ % kPageTokens) return;
    if (index < std::ssize(table.pages_)) {
      replace(table.pages_[index], match.page);
    } else {
      hold(match.page);
      table.pages_.push_back(match.page);
    }
    table.computed_ = index * kPageTokens + match.tokens;
  }
}

int Pool::pages_needed(const BlockTable& table, int tokens) const {
  // Copying a page that nobody else holds needs no room, as the original can be evicted.
  const bool shares_open_page = table.computed_ % kPageTokens != 0 && references(table.pages_.back()) > 1;
  return ceil_div(tokens, kPageTokens) - static_cast<int>(table.pages_.size()) + (shares_open_page ? 1 : 0);
}

bool Pool::reserve(BlockTable& table, int tokens, std::vector<PageCopy>& copies) {
  PAGODA_CHECK(tokens > table.computed_ && std::ssize(table.pages_) == ceil_div(table.computed_, kPageTokens));
  if (pages_needed(table, tokens) > available_pages()) return false;
  if (must_copy_last_page(table)) {
    // Letting go first lets the copy land on the original when there is no other room, so that a sequence can fill
    // the whole pool.
    const PageId original = table.pages_.back();
    drop(original);
    const PageId copy = table.pages_.back() = allocate();
    if (copy != original) copies.push_back({original, copy, table.computed_ % kPageTokens});
  }
  while (std::ssize(table.pages_) * kPageTokens < tokens) table.pages_.push_back(allocate());
  return true;
}

void Pool::publish(BlockTable& table, std::span<const TokenId> tokens) {
  PAGODA_CHECK(ceil_div(tokens.size(), kPageTokens) == table.pages_.size());
  while (table.computed_ < std::ssize(tokens)) {
    const int index = table.full_pages();
    const auto content = tokens_of_page(tokens, index);
    PageId& page = table.pages_[index];
    const auto twin = content.size() == kPageTokens ? tree_.find(table.branch(), content) : PrefixTree::Match{};
    if (twin.tokens == kPageTokens) {
      replace(page, twin.page);
    } else {
      tree_.put(page, table.branch(), content);
      if (const auto covered = tree_.covered_neighbour(page); covered && references(*covered) == 0) evict(*covered);
    }
    table.computed_ = index * kPageTokens + static_cast<int>(content.size());
  }
}

void Pool::release(BlockTable& table) {
  // From the end, so that eviction takes leaves first.
  for (; !table.pages_.empty(); table.pages_.pop_back()) drop(table.pages_.back());
  table.computed_ = 0;
}

// Writing in place must disturb neither another table nor tokens that are cached further on in the page.
bool Pool::must_copy_last_page(const BlockTable& table) const {
  const int own_tokens = table.computed_ % kPageTokens;
  return own_tokens != 0 && (references(table.pages_.back()) > 1 || tree_.filled(table.pages_.back()) > own_tokens);
}

PageId Pool::allocate() {
  if (free_pages() == 0) evict(cached_.front());
  if (free_.empty()) {
    free_.push_back(static_cast<PageId>(pages_.size()));
    pages_.push_back({.link = free_.begin()});
  }
  const PageId page = free_.back();
  move(page, free_, in_use_);
  pages_[index_of(page)].references = 1;
  return page;
}

void Pool::hold(PageId page) {
  if (pages_[index_of(page)].references++ == 0) move(page, cached_, in_use_);
}

void Pool::drop(PageId page) {
  if (--pages_[index_of(page)].references > 0) return;
  move(page, in_use_, cached_);
  if (tree_.filled(page) == 0 || tree_.is_covered(page)) evict(page);
}

void Pool::replace(PageId& held, PageId page) {
  hold(page);
  drop(held);
  held = page;
}

void Pool::evict(PageId page) {
  tree_.erase(page);
  move(page, cached_, free_);
}

void Pool::move(PageId page, PageList& from, PageList& to) { to.splice(to.end(), from, pages_[index_of(page)].link); }

void Pool::audit(std::span<const BlockTable* const> tables) const {
  PAGODA_CHECK(touched_pages() <= total_pages_ && free_pages() + pages_in_use() + cached_pages() == total_pages_);

  std::vector<int> holders(pages_.size());
  for (const BlockTable* table : tables) {
    Branch branch{table->group_, std::nullopt};
    int unseen_tokens = table->computed_;
    for (const PageId page : table->pages_) {
      ++holders[index_of(page)];
      PAGODA_CHECK(tree_.filled(page) >= std::min(unseen_tokens, kPageTokens) && tree_.branch(page) == branch);
      unseen_tokens -= kPageTokens;
      branch.parent = page;
    }
  }
  PAGODA_CHECK(std::ranges::equal(holders, pages_, {}, {}, &Page::references));

  for (const PageId page : free_) PAGODA_CHECK(references(page) == 0 && tree_.filled(page) == 0);
  for (const PageId page : in_use_) PAGODA_CHECK(references(page) > 0);
  std::vector<bool> evicted_earlier(pages_.size());
  for (const PageId page : cached_) {
    PAGODA_CHECK(references(page) == 0 && tree_.filled(page) > 0 && !tree_.is_covered(page));
    const auto parent = tree_.branch(page).parent;
    PAGODA_CHECK(!parent || (tree_.filled(*parent) == kPageTokens && !evicted_earlier[index_of(*parent)]));
    evicted_earlier[index_of(page)] = true;
  }
}

}  // namespace pagoda
