#include "scheduler/sequence.h"

#include <algorithm>

namespace pagoda {

void ScheduledRequest::count(int RequestTally::* column, int change) const {
  model->tally.*column += change;
  flow->tally.*column += change;
  if (order.scope.adapter != kNoAdapter) model->adapters[order.scope.adapter].*column += change;
}

std::span<const TokenId> Sequence::reusable() const {
  return std::span(tokens).first(std::min(length() - 1, request->unread));
}

bool Sequence::can_follow(const Sequence& other) const {
  if (table.computed() != other.table.computed() || table.branch() != other.table.branch()) return false;
  const int page_begin = table.full_blocks() * kPageTokens;
  return table.computed() < request->unread &&
         std::equal(tokens.begin() + page_begin, tokens.begin() + table.computed() + 1,
                    other.tokens.begin() + page_begin);
}

}  // namespace pagoda
