#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "scheduler/simulator.h"

namespace pagoda::test {
namespace {

void step_until_first_token(Simulator& simulator, RequestId id) {
  while (simulator.client(id).generated_tokens == 0) simulator.step();
}

TEST(Sharing, TwelveRequestsThatArriveTogetherComputeTheirPrefixOnce) {
  for (const int prefix : {1, 15, 16, 100, 1003}) {
    for (const int pool_pages : {70, 2000}) {
      Simulator simulator(pool_pages);
      for (int i = 0; i < 12; ++i) simulator.add(joined(run_of(prefix), run_of(30, 2000 + i)), 5);
      simulator.finish();
      EXPECT_EQ(simulator.counters().computed_tokens, prefix + 12 * (30 + 4)) << prefix;
      EXPECT_EQ(simulator.counters().prompt_tokens, 12 * (prefix + 30));
      EXPECT_EQ(simulator.counters().cached_prompt_tokens, 11 * prefix);
    }
  }
}

TEST(Sharing, ARepeatedPromptComputesOnlyItsLastToken) {
  Simulator simulator(100);
  simulator.add(run_of(64), 1);
  simulator.finish();
  const RequestId again = simulator.add(run_of(64), 1);
  simulator.finish();
  EXPECT_EQ(simulator.client(again).cached_tokens, 63);
}

TEST(Sharing, CacheGroupsNeitherShareNorWaitForEachOther) {
  Simulator simulator(100);
  simulator.add(run_of(10), 1, 1, CacheGroup{1});
  simulator.add(run_of(10), 1, 1, CacheGroup{2});
  simulator.step();
  EXPECT_TRUE(simulator.scheduler().idle());
  EXPECT_EQ(simulator.counters().computed_tokens, 20);
}

TEST(Choices, ShareThePromptsPagesAndCountAsOneRequest) {
  Simulator simulator(100);
  const RequestId id = simulator.add(run_of(165), 10, 4);
  step_until_first_token(simulator, id);
  simulator.step();
  EXPECT_EQ(simulator.stock().pages_in_use(), 10 + 4);
  EXPECT_EQ(simulator.requests_running(), 1);
  simulator.finish();
  EXPECT_EQ(simulator.client(id).generated_tokens, 40);
  EXPECT_EQ(simulator.counters().computed_tokens, 165 + 3 + 4 * 9);
  EXPECT_EQ(simulator.counters().prompt_tokens, 165);
  EXPECT_EQ(simulator.counters().cached_prompt_tokens, 0);
}

TEST(Choices, AllFinishWhenEachFillsThePool) {
  Simulator simulator(3);
  const RequestId id = simulator.add(run_of(37), 11, 600);
  simulator.finish();
  EXPECT_EQ(simulator.client(id).generated_tokens, 600 * 11);
}

TEST(Scoring, ComputesACachedPromptAgainAndSharesTheDrawsOfAStep) {
  Simulator simulator(2000, 2048, Device().slower_by(0.001));
  simulator.run(run_of(700), {});
  for (int i = 0; i < 250; ++i) simulator.add(run_of(2, 1000 + i), 30);
  const RequestId first = simulator.add(run_of(700), {.reads_prompt = true});
  const RequestId second = simulator.add(run_of(700), {.choices = 2, .reads_prompt = true});
  simulator.finish();
  EXPECT_EQ(simulator.client(first).read_tokens, 700);
  EXPECT_EQ(simulator.client(second).computed_tokens, 700 + 1);
}

TEST(Cancelling, TheChoiceThatReadsThePromptHandsItOn) {
  Simulator simulator(100);
  const RequestId id = simulator.add(run_of(1000), 5, 2);
  simulator.step();
  simulator.cancel(id, 0);
  simulator.finish();
  EXPECT_EQ(simulator.client(id).generated_tokens, 5);
  EXPECT_EQ(simulator.counters().computed_tokens, 1000 + 4);
}

TEST(Cancelling, InMidPromptFreesThePagesAtOnceAndKeepsWhatWasComputed) {
  Simulator simulator(100);
  const RequestId id = simulator.add(run_of(1000), 5);
  simulator.step();
  simulator.cancel(id);
  simulator.cancel(id);
  EXPECT_EQ(simulator.stock().pages_in_use(), 0);
  const RequestId again = simulator.add(run_of(1000), 5);
  simulator.finish();
  EXPECT_EQ(simulator.client(again).cached_tokens, simulator.client(id).computed_tokens);
}

TEST(Pressure, DemandOfThreeTimesThePoolFailsNobodyAndDoesNotThrash) {
  for (const int prompt : {10, 100, 190}) {
    Simulator simulator(100);
    for (int i = 0; i < 24; ++i) simulator.add(run_of(prompt, i), 200 - prompt);
    simulator.finish();
    EXPECT_EQ(simulator.counters().generated_tokens, 24 * (200 - prompt));
    EXPECT_LT(simulator.counters().computed_tokens, 24 * 200 * 3 / 2) << prompt;
  }
}

TEST(Pressure, NoMemoryIsSetAsideForMaxTokens) {
  Simulator simulator(20);
  for (int i = 0; i < 8; ++i) simulator.add(run_of(2, i), 318);
  simulator.step();
  EXPECT_EQ(simulator.requests_running(), 8);
  simulator.finish();
}

TEST(Pressure, TheYoungestIsPreemptedResumesCheaplyAndIsNoCacheHit) {
  Simulator simulator(10);
  const RequestId older = simulator.add(run_of(40), 50);
  const RequestId younger = simulator.add(run_of(40, 100), 60);
  simulator.finish();
  EXPECT_EQ(simulator.counters().preemptions, 1);
  EXPECT_EQ(simulator.client(older).computed_tokens, 89);
  EXPECT_LE(simulator.client(younger).computed_tokens, 99 + kPageTokens);
  EXPECT_EQ(simulator.counters().prompt_tokens, 80);
  EXPECT_EQ(simulator.counters().cached_prompt_tokens, 0);
}

TEST(Fairness, AShortPromptOvertakesLongOnesThatStartAlike) {
  Simulator simulator(1000);
  simulator.add(run_of(3000), 1);
  simulator.add(joined(run_of(5), run_of(3000, 5000)), 1, 8);
  const RequestId question = simulator.add(joined(run_of(5), run_of(20, 9000)), 1);
  simulator.step();
  simulator.step();
  EXPECT_EQ(simulator.client(question).generated_tokens, 1);
}

TEST(Fairness, ALongPromptGetsThroughAFloodOfShortOnes) {
  Simulator simulator(4000);
  const RequestId document = simulator.add(run_of(3000), 1);
  for (int i = 1; simulator.client(document).generated_tokens == 0; ++i) {
    ASSERT_LT(i, 50);
    for (int j = 0; j < 10; ++j) simulator.add(run_of(100, i * 10 + j), 1);
    simulator.step();
  }
}

// The sorted times of the steps that read a document, after a short exchange, while `readers` decode. Timings are off
// by up to a quarter, and one in twenty is held up fivefold.
std::vector<double> steps_of_a_document(Device device, int readers, int document_tokens) {
  Simulator simulator(2000, 512, device);
  std::mt19937 random(1);
  const auto noise = [&] { return random() % 20 == 0 ? 5 : static_cast<double>(75 + random() % 51) / 100; };
  RequestId question = simulator.add(run_of(32, 1000), 30);
  for (int i = 1; i <= readers; ++i) question = simulator.add(run_of(32, i), 5000);
  while (simulator.client(question).generated_tokens < 30) simulator.step(noise());

  const RequestId document = simulator.add(run_of(document_tokens), 1);
  std::vector<double> seconds;
  while (simulator.client(document).generated_tokens == 0) {
    const uint64_t generated = simulator.counters().generated_tokens;
    seconds.push_back(simulator.step(noise()));
    EXPECT_GE(simulator.counters().generated_tokens, generated + readers);
  }
  std::ranges::sort(seconds);
  return seconds;
}

double median(const std::vector<double>& sorted) { return sorted[sorted.size() / 2]; }

TEST(Pace, AReaderGetsATokenTwentyTimesASecondEvenDeepInADocument) {
  const Device costly_attention = Device{.token = 0.2e-3, .prompt_attention = 1e-6}.slower_by(0.5);
  for (const Device device : {Device().slower_by(0.5), Device().slower_by(0.1), costly_attention}) {
    const auto seconds = steps_of_a_document(device, 1, 6000);
    EXPECT_NEAR(median(seconds), 0.05, 0.01);
    EXPECT_LT(seconds.back(), 0.08);
  }
}

TEST(Pace, WithNobodyDecodingStepsTakeAboutHalfASecond) {
  const auto seconds = steps_of_a_document(Device(), 0, 6000);
  EXPECT_NEAR(median(seconds), 0.5, 0.1);
  EXPECT_LT(seconds.back(), 0.7);
}

TEST(Pace, AFastDeviceTakesFullStepsAtOnce) {
  EXPECT_LE(steps_of_a_document(Device().slower_by(0.01), 0, 10 * 512).size(), 11);
}

TEST(Pace, PromptsGetAboutHalfTheTimeWhenDecodingAloneIsSlow) {
  const Device slow_memory{.step = 0.3, .token = 5e-3};
  EXPECT_NEAR(median(steps_of_a_document(slow_memory, 1, 6000)), 2 * 0.31, 0.15);
  EXPECT_NEAR(median(steps_of_a_document(Device(), 150, 6000)), 2 * 0.2, 0.08);
}

TEST(Pace, ASlowModelStillReadsPromptsInLargeChunks) {
  const Device slow_memory{.step = 1, .token = 0.02};
  EXPECT_LT(steps_of_a_document(slow_memory, 0, 6000).size(), 6000 / 100);
}

TEST(CostModel, FollowsAChangeOfPaceButNotOneHiccup) {
  CostModel costs;
  Load load = Load::step();
  load += Load::decode(100);
  for (int i = 0; i < 100'000; ++i) costs.observe(load, 0.01);
  costs.observe(load, 10);
  costs.observe(load, 0);
  EXPECT_NEAR(costs.seconds(load), 0.01, 0.001);
  for (int i = 0; i < 100; ++i) costs.observe(load, 0.03);
  EXPECT_NEAR(costs.seconds(load), 0.03, 0.003);
}

}  // namespace
}  // namespace pagoda::test
