#include "kvpool/stock.h"

#include <algorithm>

#include "base/error.h"

namespace pagoda {

void Stock::Tier::take(std::vector<PageId>& pages, int count) {
  pages.resize(count);
  for (PageId& page : pages) {
    if (freed.empty()) freed.push_back(static_cast<PageId>(touched++));
    page = freed.back();
    freed.pop_back();
  }
}

void Stock::Tier::give_back(std::vector<PageId>& pages) {
  freed.insert(freed.end(), pages.rbegin(), pages.rend());
  pages.clear();
}

void Stock::hold(Part& part, const Share& share) {
  if (++part.references > 1) return count_holder(part, 1);
  if (part.place != Whereabouts::kNowhere) tier_of(part).ledger.remove_cached(part);
  if (part.place == Whereabouts::kPool) begin_use(part, share);
}

void Stock::allocate(Part& part, const Share& share) {
  if (part.size == 0) return;
  if (part.place == Whereabouts::kHost) host_.give_back(part.pages);
  while (pool_.free_pages() < part.size) evict(pool_.ledger.victim(now_));
  pool_.take(part.pages, part.size);
  part.place = Whereabouts::kPool;
  begin_use(part, share);
}

void Stock::fetch(Part& part, const Share& share) {
  std::vector<PageId> host_pages = std::exchange(part.pages, {});
  allocate(part, share);
  if (host_pages.empty()) part.place = Whereabouts::kLoading;
  for (size_t i = 0; i < host_pages.size(); ++i) moves_.push_back({part.pages[i], host_pages[i], /*to_host=*/false});
  counters_.restored_from_host += host_pages.size();
  host_.give_back(host_pages);
}

void Stock::drop(Part& part, const Share& share, bool wanted) {
  part.wanted |= wanted;
  if (part.references > 1) count_holder(part, -1);
  if (--part.references > 0) return;
  Block& block = *part.block;
  if (part.size == 0) return tree_.prune(block);

  pool_.ledger.remove_in_use(part);
  counters_.filled_slots -= part.size * block.filled();
  if (part.place == Whereabouts::kLoading || !block.label || tree_.is_covered(block)) return strip(part);
  part.last_use = now_;
  pool_.ledger.add_cached(part, share);
}

void Stock::evict(Part& part) {
  counters_.evictions += part.size;
  counters_.eviction_age_seconds.add(now_ - part.last_use, part.size);
  if (!part.wanted || !part.block->is_full() || !make_room_on_host(part.size)) return discard(part);

  const Share share = part.account->share;
  pool_.ledger.remove_cached(part);
  std::vector<PageId> pages = std::exchange(part.pages, {});
  host_.take(part.pages, part.size);
  for (int i = 0; i < part.size; ++i) moves_.push_back({pages[i], part.pages[i], /*to_host=*/true});
  pool_.give_back(pages);
  part.place = Whereabouts::kHost;
  host_.ledger.add_cached(part, share);
}

void Stock::discard(Part& part) {
  tier_of(part).ledger.remove_cached(part);
  strip(part);
}

void Stock::put(Block& block, const Branch& branch, std::span<const TokenId> tokens) {
  counters_.filled_slots += (block.parts[0].size + block.parts[1].size) * (std::ssize(tokens) - block.filled());
  tree_.put(block, branch, tokens);
  Block* covered = tree_.covered_neighbour(block);
  if (!covered) return;
  for (Part& part : covered->parts) {
    if (part.place == Whereabouts::kPool && part.references == 0) discard(part);
  }
}

void Stock::begin_use(Part& part, const Share& share) {
  pool_.ledger.add_in_use(part, share);
  counters_.filled_slots += part.size * part.block->filled();
}

// For a holder other than the first, while its reference is counted.
void Stock::count_holder(const Part& part, int change) {
  counters_.saved += change * part.size;
  if (part.references == 2) counters_.shared += change * part.size;
}

bool Stock::make_room_on_host(int pages) {
  if (host_.free_pages() + host_.ledger.pages_cached() < pages) return false;
  while (host_.free_pages() < pages) discard(host_.ledger.victim(now_));
  return true;
}

void Stock::strip(Part& part) {
  tier_of(part).give_back(part.pages);
  part.place = Whereabouts::kNowhere;
  part.wanted = false;
  tree_.prune(*part.block);
}

PageMap Stock::map() const {
  PageMap map(pool_.touched);
  for (const Block& block : tree_.blocks()) {
    for (const Part& part : block.parts) {
      if (!part.has_pool_pages()) continue;
      const PageState state = part.references == 0   ? PageState::kCached
                              : part.references == 1 ? PageState::kInUse
                                                     : PageState::kShared;
      for (const PageId page : part.pages) map[index_of(page)] = {state, part.user};
    }
  }
  return map;
}

void Stock::audit() const {
  std::vector<int> pool_claims(pool_.touched);
  std::vector<int> host_claims(host_.touched);
  for (const PageId page : pool_.freed) ++pool_claims[index_of(page)];
  for (const PageId page : host_.freed) ++host_claims[index_of(page)];

  int in_use = 0;
  PageCounters seen;
  for (const Block& block : tree_.blocks()) {
    PAGODA_CHECK(block.label.has_value() == PrefixTree::is_kept(block) && (!block.parent || block.parent->is_full()));
    for (const Part& part : block.parts) {
      PAGODA_CHECK(std::ssize(part.pages) == (part.place == Whereabouts::kNowhere ? 0 : part.size));
      for (const PageId page : part.pages) ++(part.has_pool_pages() ? pool_claims : host_claims)[index_of(page)];
      if (part.references == 0) continue;
      PAGODA_CHECK(part.has_pool_pages() || part.size == 0);
      in_use += part.size;
      seen.shared += part.references > 1 ? part.size : 0;
      seen.saved += (part.references - 1) * part.size;
      seen.filled_slots += part.size * block.filled();
    }
  }
  const auto is_once = [](int claims) { return claims == 1; };
  PAGODA_CHECK(std::ranges::all_of(pool_claims, is_once) && std::ranges::all_of(host_claims, is_once));
  PAGODA_CHECK(in_use == pages_in_use() && in_use + available_pages() == total_pages());
  PAGODA_CHECK(host_.ledger.pages_cached() == host_pages());
  PAGODA_CHECK(seen.shared == counters_.shared && seen.saved == counters_.saved);
  PAGODA_CHECK(seen.filled_slots == counters_.filled_slots);
}

}  // namespace pagoda
