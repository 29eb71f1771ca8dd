// How much of a user's quotas is used. It has no clock of its own.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>

#include "users/usage.h"
#include "users/user.h"

namespace pagoda {

struct Allowance {
  int64_t limit = 0;
  int64_t remaining = 0;            // below 0 if overdrawn
  std::chrono::milliseconds reset;  // until more comes free
};

// Each allowance is empty where there is no such quota.
class Meter {
 public:
  using Instant = std::chrono::steady_clock::time_point;
  using WallTime = std::chrono::system_clock::time_point;

  std::optional<Allowance> concurrent(const Quotas& quotas) const;
  std::optional<Allowance> requests(const Quotas& quotas, Instant now) const;
  std::optional<Allowance> tokens(const Quotas& quotas, WallTime now) const;

  void begin_request(Instant now);
  void end_request() { --open_; }
  void count_tokens(int64_t tokens, Day day);

 private:
  int64_t open_ = 0;
  std::deque<Instant> starts_;  // those of the last minute, and perhaps some older
  Day day_{};
  int64_t day_tokens_ = 0;
};

}  // namespace pagoda
