#include "users/meter.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace pagoda {
namespace {

using namespace std::chrono_literals;

TEST(Meter, NoMinuteHoldsMoreThanTheLimitAndTheWaitIsExact) {
  std::mt19937 random(1);
  Meter meter;
  std::vector<Meter::Instant> admitted;
  Meter::Instant now;
  for (int i = 0; i < 2000; ++i) {
    now += std::chrono::milliseconds(random() % 15'000);
    const Quotas quotas{.requests_per_minute = 1 + i / 50 % 7};  // an admin raises and lowers it
    const Allowance allowance = *meter.requests(quotas, now);
    const auto recent = std::ranges::count_if(admitted, [&](Meter::Instant then) { return now - then < 1min; });
    ASSERT_EQ(allowance.remaining, allowance.limit - recent);
    if (allowance.remaining > 0) {
      meter.begin_request(now);
      admitted.push_back(now);
    } else {
      ASSERT_LE(meter.requests(quotas, now + allowance.reset - 1ms)->remaining, 0);
      ASSERT_GT(meter.requests(quotas, now + allowance.reset)->remaining, 0);
    }
  }
}

TEST(Meter, TokensComeBackAtMidnight) {
  const Quotas quotas{.tokens_per_day = 100};
  const Day day = parse_day("", "2026-12-31");
  Meter meter;
  meter.count_tokens(120, day);
  EXPECT_EQ(meter.tokens(quotas, day + 23h)->remaining, -20);
  EXPECT_EQ(meter.tokens(quotas, day + 23h)->reset, 1h);
  EXPECT_EQ(meter.tokens(quotas, day + 24h)->remaining, 100);
  meter.count_tokens(1, day + std::chrono::days(1));
  EXPECT_EQ(meter.tokens(quotas, day + 25h)->remaining, 99);
}

}  // namespace
}  // namespace pagoda
