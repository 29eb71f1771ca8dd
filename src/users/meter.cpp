#include "users/meter.h"

#include <algorithm>

namespace pagoda {

using namespace std::chrono_literals;
using std::chrono::ceil;
using std::chrono::milliseconds;

std::optional<Allowance> Meter::concurrent(const Quotas& quotas) const {
  const auto limit = quotas.max_concurrent;
  return limit ? std::optional(Allowance{*limit, *limit - open_, 1s}) : std::nullopt;
}

std::optional<Allowance> Meter::requests(const Quotas& quotas, Instant now) const {
  const auto limit = quotas.requests_per_minute;
  if (!limit) return std::nullopt;
  const int64_t recent = starts_.end() - std::ranges::upper_bound(starts_, now - 1min);
  if (recent == 0) return Allowance{*limit, *limit, 0s};
  // If the limit was lowered, several must pass out of the minute before there is room.
  const Instant next_to_matter = starts_.end()[-std::min(recent, *limit)];
  return Allowance{*limit, *limit - recent, ceil<milliseconds>(next_to_matter + 1min - now)};
}

std::optional<Allowance> Meter::tokens(const Quotas& quotas, WallTime now) const {
  const auto limit = quotas.tokens_per_day;
  if (!limit) return std::nullopt;
  const Day day = std::chrono::floor<std::chrono::days>(now);
  return Allowance{*limit, *limit - (day == day_ ? day_tokens_ : 0), ceil<milliseconds>(day + 24h - now)};
}

void Meter::begin_request(Instant now) {
  ++open_;
  starts_.push_back(now);
  while (starts_.front() <= now - 1min) starts_.pop_front();
}

void Meter::count_tokens(int64_t tokens, Day day) {
  day_tokens_ = (day == day_ ? day_tokens_ : 0) + tokens;
  day_ = day;
}

}  // namespace pagoda
