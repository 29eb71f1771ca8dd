#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "scheduler/simulator.h"

namespace pagoda::test {
namespace {

constexpr Share kAlice{UserId{1}};
constexpr Share kBob{UserId{2}};

// Keeps a number of requests open, none of which shares a prefix.
struct Sender {
  int requests;
  int prompt_tokens;
  int max_tokens;
  Share share;
  std::vector<RequestId> open;
  int sent = 0;

  void refill(Simulator& simulator) {
    std::erase_if(open, [&](RequestId id) { return simulator.client(id).open_choices.empty(); });
    while (std::ssize(open) < requests) open.push_back(send(simulator));
  }

  RequestId send(Simulator& simulator) {
    const auto first = static_cast<TokenId>(share.user) * 1'000'000 + ++sent;
    return simulator.add(run_of(prompt_tokens, first), {.share = share, .max_tokens = max_tokens});
  }
};

struct Contest {
  const char* name;
  int pool_pages;
  Sender alice;
  Sender bob;
};

class Backlogged : public testing::TestWithParam<std::tuple<Contest, double>> {};

TEST_P(Backlogged, UsersGetServiceWithinFivePercentOfTheirWeights) {
  auto [contest, bobs_weight] = GetParam();
  contest.alice.share = kAlice;
  contest.bob.share = {kBob.user, bobs_weight};
  Simulator simulator(contest.pool_pages);
  const auto service = [&](const Share& share) { return static_cast<double>(simulator.service(share.user)); };
  while (service(kAlice) + service(kBob) < 200'000) {
    contest.alice.refill(simulator);
    contest.bob.refill(simulator);
    simulator.step();
  }
  EXPECT_NEAR(service(kBob) / service(kAlice) / bobs_weight, 1, 0.05);
}

const Contest kContests[]{
    {"one_long_prompt_against_100_short", 8000, {1, 2000, 4}, {100, 50, 20}},
    {"one_short_prompt_against_100_long", 8000, {1, 300, 1}, {100, 1000, 20}},
    {"one_against_one", 8000, {1, 200, 1}, {1, 3000, 1}},
    {"prompts_against_answers", 8000, {10, 1000, 1}, {100, 4, 100}},
    {"short_of_places", 8000, {300, 4, 20}, {1000, 4, 100}},
    {"short_of_pages", 300, {100, 20, 40}, {20, 600, 60}},
};

INSTANTIATE_TEST_SUITE_P(FairShares, Backlogged,
                         testing::Combine(testing::ValuesIn(kContests), testing::Values(1.0 / 3, 1.0, 3.0)),
                         [](const auto& test) {
                           return fmt::format("{}_{}", std::get<0>(test.param).name, test.index % 3);
                         });

TEST(FairShares, AReaderWhoWantsLessThanTheirShareGetsATokenEveryStep) {
  Simulator simulator(4000);
  Sender flood{400, 30, 100, kBob};
  const RequestId reader = simulator.add(run_of(5), {.share = kAlice, .max_tokens = 1000});
  for (int step = 0; step < 300; ++step) {
    flood.refill(simulator);
    simulator.step();
  }
  EXPECT_EQ(simulator.client(reader).generated_tokens, 300);
}

struct FloodResult {
  double tokens_a_second;
  double worst_seconds_to_first_token;
};

// While 64 long requests run, a short question comes every five seconds, just as a step has ended.
FloodResult under_a_flood(const Machine& machine, Sender light) {
  Simulator simulator(machine);
  Sender flood{64, 500, 200, kBob};
  std::vector<RequestId> questions;
  const double pause_seconds = 500 * machine.device.step;
  for (double next = pause_seconds; simulator.counters().computed_tokens < 50'000; simulator.step()) {
    flood.refill(simulator);
    if (simulator.now() < next) continue;
    questions.push_back(light.send(simulator));
    next += pause_seconds;
  }
  double worst = 0;
  for (const RequestId id : questions) worst = std::max(worst, simulator.client(id).seconds_to_first_token.value_or(0));
  return {static_cast<double>(simulator.counters().computed_tokens) / simulator.now(), worst};
}

TEST(FairShares, AQuestionInAFloodTakesAtMostTwiceItsIdleTimeAndCostsLittle) {
  for (const Device device : {Device(), Device{.step = 0.1, .token = 15e-3}}) {
    for (const auto& [pool_pages, question_tokens] : {std::pair(4000, 20), {4000, 200}, {1000, 40}}) {
      const Machine machine{.sizes = {pool_pages}, .device = device};
      Simulator idle(machine);
      for (int i = 0; i < 10; ++i) idle.run(run_of(question_tokens, i), {.max_tokens = 10});
      const double idle_seconds = *idle.client(RequestId{9}).seconds_to_first_token;

      const FloodResult fair = under_a_flood(machine, {1, question_tokens, 16, kAlice});
      const FloodResult in_order = under_a_flood(machine, {1, question_tokens + 1, 16, kBob, {}, 500'000});
      EXPECT_LT(fair.worst_seconds_to_first_token, 2 * idle_seconds) << pool_pages << " " << question_tokens;
      EXPECT_GT(fair.tokens_a_second, 0.97 * in_order.tokens_a_second) << pool_pages << " " << question_tokens;
    }
  }
}

TEST(FairShares, AQuestionGoesAheadOfAFloodThatHasOnlyJustBegun) {
  Simulator simulator(4000);
  for (int i = 0; i < 10; ++i) simulator.run(run_of(20, i), {.share = kAlice, .max_tokens = 10});
  const double idle_seconds = *simulator.client(RequestId{9}).seconds_to_first_token;
  Sender{64, 500, 200, kBob}.refill(simulator);
  simulator.step();
  const RequestId question = simulator.add(run_of(20, 50), {.share = kAlice, .max_tokens = 10});
  simulator.finish();
  EXPECT_LT(*simulator.client(question).seconds_to_first_token, 2 * idle_seconds);
}

TEST(FairShares, AnIdleMachineBelongsToWhoeverWantsIt) {
  for (const bool background : {false, true}) {
    Simulator simulator(2 * kMaxSequences);
    Sender{300, 2, 10, {kBob.user, 0.01, background}}.refill(simulator);
    for (int step = 0; step < 8; ++step) simulator.step();
    EXPECT_EQ(simulator.requests_running(), kMaxSequences);
  }
}

TEST(FairShares, ANewcomerTakesItsShareOfThePlacesAtOnce) {
  Simulator simulator(4000);
  Sender{300, 2, 200, kBob}.refill(simulator);
  simulator.step();
  Sender{300, 2, 200, {kAlice.user, 3}}.refill(simulator);
  simulator.step();
  EXPECT_EQ(simulator.counters().preemptions, kMaxSequences * 3 / 4);
  simulator.finish();
}

TEST(FairShares, TheUserFurthestOverTheirShareIsPreemptedThoughTheyCameFirst) {
  Simulator simulator(40);
  const RequestId large = simulator.add(run_of(400), {.share = kBob, .max_tokens = 200});
  const RequestId small = simulator.add(run_of(40, 1000), {.share = kAlice, .max_tokens = 150});
  simulator.finish();
  EXPECT_EQ(simulator.counters().preemptions, 1);
  EXPECT_EQ(simulator.client(small).computed_tokens, 40 + 149);
  EXPECT_GT(simulator.client(large).computed_tokens, 400 + 199);
}

TEST(FairShares, ARequestThatNeedsTheWholePoolGetsThroughOthersFloods) {
  Simulator simulator(100);
  Sender flood{50, 30, 30, kBob};
  Sender chatter{1, 30, 10, {UserId{3}}};
  flood.refill(simulator);
  simulator.step();
  const RequestId large = simulator.add(run_of(1400), {.share = kAlice, .max_tokens = 200});
  for (int step = 0; !simulator.client(large).open_choices.empty(); ++step) {
    ASSERT_LT(step, 5000);
    flood.refill(simulator);
    chatter.refill(simulator);
    simulator.step();
  }
}

// Three users leave a chat each, and then a fourth sends several times what the pool holds.
int cached_after_a_flood(Sender flood, double pause_seconds) {
  Simulator simulator(200);
  const auto chat = [&](int user) { return simulator.run(run_of(401, 1000 * user), {.share = {UserId(user)}}); };
  for (const int user : {3, 4, 5}) chat(user);
  simulator.wait(pause_seconds);
  flood.refill(simulator);
  simulator.finish();
  return chat(3) + chat(4) + chat(5);
}

TEST(FairShares, AFloodDoesNotEvictOthersChats) {
  EXPECT_EQ(cached_after_a_flood({40, 300, 10, kBob}, 0), 3 * 400);
  EXPECT_EQ(cached_after_a_flood({40, 5, 300, kBob}, 0), 3 * 400);
}

TEST(FairShares, ChatsThatWereLeftLongAgoAreNotProtected) {
  EXPECT_EQ(cached_after_a_flood({40, 300, 10, kBob}, 7200), 0);
}

TEST(Background, TakesOnlyWhatIsLeftOfAStep) {
  Simulator simulator(4000);
  Sender batch{100, 100, 100, {kBob.user, 100, true}};
  Sender busy{2, 1000, 1, kAlice};
  for (int step = 0; step < 20; ++step, simulator.step()) batch.refill(simulator);

  const int64_t before = simulator.service(kBob.user);
  for (int step = 0; step < 50; ++step, simulator.step()) busy.refill(simulator);
  EXPECT_EQ(simulator.service(kBob.user), before);

  for (const RequestId id : busy.open) simulator.cancel(id);
  simulator.add(run_of(1), {.share = kAlice, .max_tokens = 100});
  for (int step = 0; step < 50; ++step) EXPECT_LT(simulator.step(), 0.06);
  EXPECT_GT(simulator.service(kBob.user), before + 50 * 25);
}

TEST(Background, GivesUpItsPagesEvenToItsOwnUser) {
  Simulator simulator(20);
  simulator.add(run_of(100), {.share = {kAlice.user, 1, true}, .max_tokens = 200});
  simulator.step();
  const RequestId chat = simulator.add(run_of(300, 1000), {.share = kAlice});
  simulator.step();
  EXPECT_GT(simulator.client(chat).computed_tokens, 0);
  simulator.finish();
}

}  // namespace
}  // namespace pagoda::test
