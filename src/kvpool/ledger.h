// Whom the pages of one tier count against, and so whose are evicted first.
#pragma once

#include <list>
#include <map>
#include <utility>
#include <vector>

#include "base/share.h"
#include "kvpool/block.h"

namespace pagoda {

// A user's background work is kept apart from the rest of their work.
using ShareKey = std::pair<UserId, bool>;
constexpr ShareKey key_of(const Share& share) { return {share.user, share.background}; }

// Of two holders, the one with the higher value is further over their share. Any of background work is too much.
constexpr double by_weight(double amount, const Share& share) {
  return amount / share.weight * (share.background ? 1e12 : 1);
}

struct PageAccount {
  Share share;
  int pages_in_use = 0;
  int pages_cached = 0;
  std::list<Part*> cached;  // the least recently used first

  int pages() const { return pages_in_use + pages_cached; }
};

// A part in use counts against whoever took it first, and a cached one against whoever let go of it last.
class Ledger {
 public:
  explicit Ledger(int total_pages) : total_pages_(total_pages) {}

  void add_in_use(Part& part, const Share& share);
  void remove_in_use(Part& part);
  void add_cached(Part& part, const Share& share);
  void remove_cached(Part& part);

  // The cached part to evict next, of which there must be one.
  Part& victim(double now) const;

  // The cached pages of others that a user who held `pages` would have no right to: those of recent chats whose users
  // hold less for their weight. It is at most `most_protected_pages`.
  int pages_protected_from(const Share& share, int pages, double now) const;
  int most_protected_pages() const { return accounts_.size() > 1 ? total_pages_ / 2 : 0; }

  int pages_in_use() const { return pages_in_use_; }
  int pages_in_use(const Share& share) const;
  int pages_cached() const { return pages_cached_; }
  const std::map<ShareKey, PageAccount>& accounts() const { return accounts_; }

 private:
  void enter(Part& part, const Share& share, int PageAccount::* column);
  void strike(Part& part, int PageAccount::* column);
  void change(PageAccount& account, int PageAccount::* column, int pages);
  bool is_large(const PageAccount& account) const;

  int total_pages_;
  int pages_in_use_ = 0;
  int pages_cached_ = 0;
  std::map<ShareKey, PageAccount> accounts_;  // those with pages
  std::vector<const PageAccount*> large_;
  std::list<Part*> wanted_;    // the least recently used first
  std::list<Part*> unwanted_;  // likewise; they count against nobody
};

}  // namespace pagoda
