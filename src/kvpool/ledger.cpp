#include "kvpool/ledger.h"

#include <algorithm>

namespace pagoda {
namespace {

// Among users who each hold less than this part of a tier, age alone decides. Evening out their holdings would only
// cut every chat short.
constexpr int kLargeDivisor = 8;

constexpr double kAbandonedSeconds = 3600;  // a page that has lain this long goes first, whoever's it is
constexpr double kRecentSeconds = 600;      // others' requests wait only for the sake of a user seen this lately

}  // namespace

void Ledger::add_in_use(Part& part, const Share& share) {
  pages_in_use_ += part.size;
  enter(part, share, &PageAccount::pages_in_use);
}

void Ledger::remove_in_use(Part& part) {
  pages_in_use_ -= part.size;
  strike(part, &PageAccount::pages_in_use);
}

void Ledger::add_cached(Part& part, const Share& share) {
  pages_cached_ += part.size;
  std::list<Part*>& all = part.wanted ? wanted_ : unwanted_;
  part.among_all = all.insert(all.end(), &part);
  if (!part.wanted) return;
  enter(part, share, &PageAccount::pages_cached);
  part.among_own = part.account->cached.insert(part.account->cached.end(), &part);
}

void Ledger::remove_cached(Part& part) {
  pages_cached_ -= part.size;
  (part.wanted ? wanted_ : unwanted_).erase(part.among_all);
  if (!part.wanted) return;
  part.account->cached.erase(part.among_own);
  strike(part, &PageAccount::pages_cached);
}

Part& Ledger::victim(double now) const {
  if (!unwanted_.empty()) return *unwanted_.front();
  Part* victim = wanted_.front();
  if (now - victim->last_use > kAbandonedSeconds) return *victim;
  const auto holding = [](const PageAccount* account) { return by_weight(account->pages(), account->share); };
  for (const PageAccount* account : large_) {
    if (!account->cached.empty() && holding(account) > holding(victim->account)) victim = account->cached.front();
  }
  return *victim;
}

int Ledger::pages_protected_from(const Share& share, int pages, double now) const {
  double total = 0;
  for (const auto& [key, other] : accounts_) {
    if (key == key_of(share) || other.cached.empty() || now - other.cached.back()->last_use > kRecentSeconds) continue;
    const double due = by_weight(pages, share) / by_weight(1, other.share);
    total += std::clamp<double>(due - other.pages_in_use, 0, other.pages_cached);
  }
  return std::min(static_cast<int>(total), most_protected_pages());
}

int Ledger::pages_in_use(const Share& share) const {
  const auto account = accounts_.find(key_of(share));
  return account == accounts_.end() ? 0 : account->second.pages_in_use;
}

void Ledger::enter(Part& part, const Share& share, int PageAccount::* column) {
  part.user = share.user;
  part.account = &accounts_[key_of(share)];
  part.account->share = share;
  change(*part.account, column, part.size);
}

void Ledger::strike(Part& part, int PageAccount::* column) {
  PageAccount& account = *std::exchange(part.account, nullptr);
  change(account, column, -part.size);
  if (account.pages() == 0) accounts_.erase(key_of(account.share));
}

void Ledger::change(PageAccount& account, int PageAccount::* column, int pages) {
  const bool was_large = is_large(account);
  account.*column += pages;
  if (!was_large && is_large(account)) large_.push_back(&account);
  if (was_large && !is_large(account)) std::erase(large_, &account);
}

bool Ledger::is_large(const PageAccount& account) const { return account.pages() > total_pages_ / kLargeDivisor; }

}  // namespace pagoda
