// The engine on a backend that runs ahead.
#include <gmock/gmock.h>

#include <future>

#include "cuda/spy_device.h"
#include "engine/rig.h"

namespace pagoda::test {
namespace {

using testing::SizeIs;

constexpr std::string_view kModel = "models/qwen2";

// Greedy, and with penalties so heavy that a token which was not counted in time would show.
Generation generation(const Tokens& prompt, int max_tokens, int choices = 1) {
  return {
      .prompt = prompt,
      .choices = choices,
      .max_tokens = max_tokens,
      .sampling = {.logit_bias = {{7, 100}, {8, 60}}, .frequency_penalty = 45, .temperature = 0, .top_logprobs = 0}};
}

void expect_same(const Reply& reply, const Reply& expected) {
  ASSERT_EQ(reply.size(), expected.size());
  for (size_t choice = 0; choice < reply.size(); ++choice) {
    ASSERT_EQ(tokens_of(reply[choice]), tokens_of(expected[choice]));
    for (size_t i = 0; i < reply[choice].size(); ++i) {
      EXPECT_NEAR(reply[choice][i].sample.logprob, expected[choice][i].sample.logprob, 0.02);
      EXPECT_EQ(reply[choice][i].finish, expected[choice][i].finish);
    }
  }
}

TEST(RunningAhead, GivesTheCpusAnswersThroughForksEndTokensAndPreemption) {
  std::vector<Generation> generations{generation(run_of(21), 30, 2), generation(run_of(30, 1), 40),
                                      generation(run_of(14, 2), 40), generation(joined(run_of(19), run_of(4, 3)), 1),
                                      generation(run_of(12, 4), 12)};
  generations[4].end_tokens = {8};
  Spy spy;
  Rig rig(kModel, 6, spy.make_backend());
  const std::vector<Reply> replies = rig.run_together(generations);
  const std::vector<Reply> expected = Rig(kModel, 50).run_together(generations);
  for (size_t i = 0; i < replies.size(); ++i) expect_same(replies[i], expected[i]);
  EXPECT_EQ(replies[4][0].back().finish, FinishReason::kStop);
  EXPECT_GT(rig.engine().stats().preemptions, 0);
}

TEST(RunningAhead, DecodesFromOneGraphAndKeepsTheLogitsOnTheDevice) {
  for (const std::string_view model : {kModel, std::string_view("models/gpt_oss")}) {
    Spy spy;
    Rig rig(model, 8, spy.make_backend());
    spy.largest_copy_bytes = 0;
    EXPECT_THAT(rig.run({.prompt = run_of(5), .max_tokens = 40})[0], SizeIs(40));
    EXPECT_EQ(spy.graphs_made, 1);
    EXPECT_GE(spy.graph_launches, 37);
    EXPECT_GE(spy.steps_started_early, 39);
    EXPECT_LT(spy.largest_copy_bytes, rig.vocabulary() * sizeof(float));
  }
}

TEST(RunningAhead, ACancelledRequestHearsNoMoreAndLeavesItsPagesRight) {
  Spy spy;
  Rig rig(kModel, 4, spy.make_backend());
  int tokens = 0;
  std::promise<RequestId> id;
  auto alive = std::make_shared<std::promise<void>>();
  const auto destroyed = alive->get_future();
  const Generation request = generation(run_of(13), 9);
  id.set_value(rig.engine().submit(request, [&, alive = std::move(alive)](const TokenEvent&) {
    if (++tokens == 3) rig.engine().cancel(id.get_future().get());
  }));
  destroyed.wait();
  EXPECT_EQ(tokens, 3);
  const Generation next = generation(joined(request.prompt, tokens_of(Rig(kModel, 4).run(request)[0])), 3);
  expect_same(rig.run(next), Rig(kModel, 4).run(next));
}

TEST(RunningAheadDeathTest, AFaultEndsTheProcessWithItsMessage) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // CUDA does not survive a fork
  const auto fail = [] {
    Spy spy{.waits_before_fault = 3};
    Rig(kModel, 4, spy.make_backend()).run({.prompt = run_of(5), .max_tokens = 9});
  };
  EXPECT_EXIT(fail(), testing::ExitedWithCode(1), "a step failed: CUDA failed while running a step");
}

}  // namespace
}  // namespace pagoda::test
