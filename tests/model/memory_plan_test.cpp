#include "model/memory_plan.h"

#include <gtest/gtest.h>

#include <random>

#include "base/ids.h"
#include "support/errors.h"

namespace pagoda {
namespace {

using test::fails_with;

constexpr uint64_t kGiB = 1 << 30;

// For Qwen2.5-7B with 4 GiB of weights.
MemoryPlan plan(uint64_t available_bytes, const MemoryWishes& wishes = {}) {
  const Architecture model{.layers = 28, .heads = 28, .kv_heads = 4, .head_dim = 128, .context = 32768};
  return plan_memory(model, 4 * kGiB, {available_bytes}, wishes);
}

TEST(MemoryPlan, TheDefaultPoolIsAQuarterOfWhatTheWeightsLeave) {
  const MemoryPlan small = plan(8 * kGiB);
  EXPECT_EQ(small.kv_bytes_per_token, 57'344);
  EXPECT_EQ(small.pool_pages, 1170);
  EXPECT_EQ(small.context_tokens, 1170 * kPageTokens);
  EXPECT_EQ(plan(64 * kGiB).context_tokens, 32768);
}

TEST(MemoryPlan, AnExplicitContextGrowsADefaultPoolButNeverShrinksIt) {
  EXPECT_EQ(plan(8 * kGiB, {.context_tokens = 32767}).pool_pages, 2048);
  EXPECT_EQ(plan(8 * kGiB, {.context_tokens = 100}).pool_pages, 1170);
}

TEST(MemoryPlan, TokensRoundUpToPagesAndBytesRoundDown) {
  EXPECT_EQ(plan(8 * kGiB, {.pool_tokens = 17}).pool_pages, 2);
  EXPECT_EQ(plan(8 * kGiB, {.pool_bytes = 57'344 * 31}).pool_pages, 1);
}

TEST(MemoryPlan, WhatCannotBeMetSaysWhatWould) {
  EXPECT_THAT([] { plan(3 * kGiB); }, fails_with("4.0 GiB", "3.0 GiB"));
  EXPECT_THAT([] { plan(8 * kGiB, {.context_tokens = 40000}); }, fails_with("40,000", "32,768"));
  EXPECT_THAT([] { plan(5 * kGiB, {.context_tokens = 32768}); }, fails_with("32,768", "at most 18,720", "--context"));
  EXPECT_THAT([] { plan(5 * kGiB, {.pool_bytes = 2 * kGiB}); }, fails_with("2.0 GiB", "18,720", "--kv-size"));
  EXPECT_THAT([] { plan(5 * kGiB, {.pool_tokens = UINT64_MAX}); }, fails_with("18,720", "--kv-tokens"));
  EXPECT_THAT([] { plan(5 * kGiB, {.pool_bytes = 100}); }, fails_with("100 B", "896.0 KiB"));
  EXPECT_THAT([] { plan(8 * kGiB, {.context_tokens = 99, .pool_tokens = 64}); }, fails_with("99", "holds 64"));
}

TEST(MemoryPlan, OnAGpuThePoolTakesAllThatIsLeftAndARefusalSaysWhatWouldFit) {
  const Architecture model{.layers = 28, .heads = 28, .kv_heads = 4, .head_dim = 128, .context = 32768};
  const MemoryRoom card{.available_bytes = 12 * kGiB, .working_bytes = kGiB, .is_vram = true};
  EXPECT_EQ(plan_memory(model, 4 * kGiB, card, {}).pool_pages, 7 * kGiB / 57'344 / kPageTokens);
  EXPECT_THAT([&] { plan_memory(model, 15 * kGiB, card, {}); },
              fails_with("15.0 GiB", "1.0 GiB more", "12.0 GiB free", "up to 10.8 GiB", "--device cpu"));
}

TEST(MemoryPlan, EveryPlanFitsTheMachineAndHoldsItsContext) {
  std::mt19937_64 random(1);
  const auto maybe = [&](uint64_t limit) { return random() % 3 == 0 ? std::optional(random() % limit) : std::nullopt; };
  int plans = 0;
  for (int round = 0; round < 2000; ++round) {
    const uint64_t available = 3 * kGiB + random() % (8 * kGiB);
    const MemoryWishes wishes{maybe(40'000), maybe(4 * kGiB), maybe(80'000)};
    try {
      const MemoryPlan result = plan(available, wishes);
      ASSERT_LE(result.weights_bytes + result.pool_bytes, available);
      ASSERT_GT(result.context_tokens, 0);
      ASSERT_LE(result.context_tokens, std::min(32768, result.pool_pages * kPageTokens));
      ASSERT_EQ(result.context_tokens, wishes.context_tokens.value_or(result.context_tokens));
      ++plans;
    } catch (const Error&) {
      ASSERT_TRUE(wishes.context_tokens || wishes.pool_bytes || wishes.pool_tokens || available < 4 * kGiB + (4 << 20));
    }
  }
  EXPECT_GT(plans, 500);
}

}  // namespace
}  // namespace pagoda
