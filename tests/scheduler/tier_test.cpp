#include <gtest/gtest.h>

#include "scheduler/simulator.h"

namespace pagoda::test {
namespace {

constexpr int kPoolPages = 60;

// For a model without windows and for one with, and for the host's memory and the disk.
class Tier : public testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  static bool has_windows() { return std::get<0>(GetParam()); }
  static bool is_disk() { return std::get<1>(GetParam()); }

  void evict_everything() {
    simulator_.save_all();
    for (int i = 1; i <= 3; ++i) simulator_.run(run_of(500, 10'000 * i), {});
    simulator_.save_all();
  }

  Simulator simulator_{Machine{.sizes = {kPoolPages, is_disk() ? 0 : 1000, is_disk()},
                               .models = {has_windows() ? Machine::footprint(1, 2, 40) : Machine::footprint(1)}}};
};

TEST_P(Tier, AnEvictedChatResumesFromItsLastFullPage) {
  simulator_.run(run_of(400), {.max_tokens = 40});
  const Tokens next_turn = joined(simulator_.last_finished(), run_of(20));
  evict_everything();
  EXPECT_EQ(simulator_.run(next_turn, {}), 432);
}

TEST_P(Tier, AnotherScopeNeverHits) {
  simulator_.run(run_of(400), {});
  evict_everything();
  EXPECT_EQ(simulator_.run(run_of(400), {.scope = {.group = CacheGroup{1}}}), 0);
  EXPECT_EQ(simulator_.run(run_of(400), {.scope = {.adapter = 0}}), 0);
}

TEST_P(Tier, RequestsThatArriveTogetherRestoreTheirPrefixOnce) {
  simulator_.run(run_of(400), {});
  evict_everything();
  const uint64_t computed = simulator_.counters().computed_tokens;
  for (int i = 0; i < 4; ++i) simulator_.add(joined(run_of(400), {1000 + i}), 1);
  simulator_.finish();
  EXPECT_EQ(simulator_.counters().computed_tokens - computed, 4);
  EXPECT_EQ(simulator_.stock().counters().restored_from_host + simulator_.scheduler().pool().disk().restored_pages(),
            has_windows() ? 25 + 2 * 3 : 25);
}

INSTANTIATE_TEST_SUITE_P(WindowsAndDisk, Tier, testing::Combine(testing::Bool(), testing::Bool()));

TEST(Disk, OthersGoOnWhileAChatLoadsAndItIsComputedIfThatFails) {
  Simulator simulator(Machine{.sizes = {kPoolPages, 0, true}});
  simulator.run(run_of(800), {});
  simulator.save_all();
  simulator.run(run_of(kPoolPages * kPageTokens, 10'000), {.reads_prompt = true});

  const RequestId reader = simulator.add(run_of(5, 20'000), 30);
  const RequestId chat = simulator.add(run_of(801), 1);
  for (int step = 0; step < 3; ++step) simulator.step();
  EXPECT_EQ(simulator.client(reader).generated_tokens, 3);
  EXPECT_EQ(simulator.client(chat).computed_tokens, 0);
  for (int entry = 0; entry < 20; ++entry) simulator.lose_an_entry(0);
  simulator.finish();
  EXPECT_EQ(simulator.client(chat).cached_tokens, 2 * 12 * kPageTokens);  // what had come by then
}

TEST(HostMemory, APreemptedSequenceRecomputesLessThanAPage) {
  Simulator simulator(Machine{.sizes = {20, 20}});
  simulator.add(run_of(140), 170);
  const RequestId younger = simulator.add(run_of(140, 1000), 170);
  simulator.finish();
  EXPECT_GT(simulator.counters().preemptions, 0);
  EXPECT_LT(simulator.client(younger).computed_tokens, 310 + kPageTokens);
}

}  // namespace
}  // namespace pagoda::test
