#include "engine/engine.h"

#include <gmock/gmock.h>

#include <future>
#include <set>
#include <thread>

#include "engine/rig.h"
#include "support/errors.h"

namespace pagoda::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Ne;
using testing::SizeIs;

constexpr std::string_view kModel = "models/qwen3";

// Wants nothing but `token`.
Sampling craving(TokenId token) { return {.logit_bias = {{token, 100}}}; }

TEST(Engine, StopsAtMaxTokens) {
  const Answer answer = Rig(kModel, 4).run({.prompt = run_of(5), .max_tokens = 3})[0];
  ASSERT_THAT(answer, SizeIs(3));
  EXPECT_EQ(answer[1].finish, std::nullopt);
  EXPECT_EQ(answer[2].finish, FinishReason::kLength);
}

TEST(Engine, ReportsAnEndTokenAndStops) {
  const Answer answer =
      Rig(kModel, 4).run({.prompt = run_of(5), .max_tokens = 9, .end_tokens = {3, 7}, .sampling = craving(7)})[0];
  ASSERT_THAT(tokens_of(answer), ElementsAre(7));
  EXPECT_EQ(answer[0].finish, FinishReason::kStop);
}

TEST(Engine, DrawsNoEndTokenBeforeMinTokens) {
  const Answer answer = Rig(kModel, 4).run(
      {.prompt = run_of(5), .max_tokens = 9, .min_tokens = 3, .end_tokens = {7}, .sampling = craving(7)})[0];
  EXPECT_THAT(tokens_of(answer), ElementsAre(Ne(7), Ne(7), Ne(7), 7));
}

TEST(Engine, SeedsAndChoicesEachGetTheirOwnAnswer) {
  Rig rig(kModel, 20);
  std::set<Tokens> answers;
  for (const uint64_t seed : {0, 1, 2, 1}) {
    const Generation generation{
        .prompt = run_of(5), .choices = 3, .max_tokens = 12, .sampling = {.temperature = 2}, .seed = seed};
    for (const Answer& answer : rig.run(generation)) answers.insert(tokens_of(answer));
  }
  EXPECT_THAT(answers, SizeIs(3 * 3));
}

TEST(Engine, TwelveRequestsThatArriveTogetherComputeTheirPrefixOnce) {
  Rig rig(kModel, 100);
  std::vector<Generation> generations(12);
  for (int i = 0; i < 12; ++i) generations[i].prompt = joined(run_of(70), run_of(9, i));
  rig.run_together(generations);
  const EngineStats stats = rig.engine().stats();
  EXPECT_EQ(stats.computed_tokens, 1 + 70 + 12 * 9);
  EXPECT_EQ(stats.prompt_tokens, 1 + 12 * 79);
  EXPECT_EQ(stats.cached_prompt_tokens, 11 * 70);
}

TEST(Engine, DemandOfThreeTimesThePoolFailsNobody) {
  Rig rig(kModel, 16);
  std::vector<Generation> generations(12);
  for (int i = 0; i < 12; ++i) generations[i] = {.prompt = run_of(20, i), .max_tokens = 44};
  EXPECT_THAT(rig.run_together(generations), Each(ElementsAre(SizeIs(44))));
  const EngineStats stats = rig.engine().stats();
  EXPECT_GT(stats.preemptions, 0);
  EXPECT_EQ(stats.generated_tokens, 1 + 12 * 44);
  EXPECT_EQ(stats.requests_running + stats.requests_waiting + stats.pages_in_use, 0);
  EXPECT_EQ(stats.pages_free + stats.pages_cached, 16);
}

// The sink cancels at the third token of choice 1. Returns the tokens of each choice, once the sink is destroyed.
std::vector<int> tokens_when_cancelling(std::optional<int> choice) {
  Rig rig(kModel, 20);
  std::vector<int> counts(2);
  std::promise<RequestId> id;
  auto alive = std::make_shared<std::promise<void>>();
  const auto destroyed = alive->get_future();
  id.set_value(rig.engine().submit({.prompt = run_of(5), .choices = 2, .max_tokens = 10},
                                   [&, alive = std::move(alive)](const TokenEvent& event) {
                                     if (++counts[event.choice] != 3 || event.choice != 1) return;
                                     rig.engine().cancel(id.get_future().get(), choice);
                                   }));
  destroyed.wait();
  return counts;
}

TEST(Engine, CancellingTakesEffectBeforeTheNextStep) {
  EXPECT_THAT(tokens_when_cancelling(std::nullopt), ElementsAre(4, 3));
  EXPECT_THAT(tokens_when_cancelling(1), ElementsAre(10, 3));
}

TEST(Engine, ThreadsMaySubmitAndCancelAtOnceAndItStopsWithWorkLeft) {
  Rig rig(kModel, 8);
  const auto client = [&](TokenId first) {
    for (int i = 0; i < 20; ++i) {
      const RequestId id = rig.engine().submit({.prompt = run_of(9, first), .max_tokens = 30}, [](const auto&) {});
      EXPECT_THAT(rig.run({.prompt = run_of(20, first), .max_tokens = 2}), ElementsAre(SizeIs(2)));
      if (i % 4 != 3) rig.engine().cancel(id);
    }
  };
  const std::jthread first(client, 1);
  const std::jthread second(client, 2);
}

TEST(Engine, RefusesWhatCouldNeverRun) {
  Rig rig(kModel, 2);
  const auto submitting = [&](const Generation& generation) {
    return [&rig, generation] { rig.engine().submit(generation, {}); };
  };
  EXPECT_THAT(submitting({}), fails_with("prompt is empty"));
  EXPECT_THAT(submitting({.prompt = {1}, .choices = 0}), fails_with("choices is 0"));
  EXPECT_THAT(submitting({.prompt = {1}, .max_tokens = 0}), fails_with("max_tokens is 0"));
  EXPECT_THAT(submitting({.prompt = {1, -5}}), fails_with("token -5"));
  EXPECT_THAT(submitting({.prompt = run_of(30), .max_tokens = 4}), fails_with("30", "4", "3 pages", "has 2"));
  EXPECT_THAT(rig.run({.prompt = run_of(30), .choices = 3, .max_tokens = 3}), Each(SizeIs(3)));
}

TEST(EngineDeathTest, AnExceptionInAStepEndsTheProcessWithItsMessage) {
  const auto fail = [] {
    Rig rig(kModel, 4);
    rig.engine().submit({.prompt = {1}}, [](const auto&) { throw Error("the device is gone"); });
    rig.run({.prompt = {1}});
  };
  EXPECT_EXIT(fail(), testing::ExitedWithCode(1), "a step failed: the device is gone");
}

}  // namespace
}  // namespace pagoda::test
