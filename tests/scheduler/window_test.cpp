#include <gtest/gtest.h>

#include <algorithm>

#include "scheduler/simulator.h"

namespace pagoda::test {
namespace {

const Footprint kGemma = Machine::footprint(1, 5, 512);

Machine machine_of(const Footprint& model, int pages) { return {.sizes = {pages}, .models = {model}}; }

TEST(Windows, ALongSequenceTakesUnderAQuarterOfWhatFullLayersWould) {
  constexpr int kTokens = 32'000;
  for (const int window : {512, 1024}) {
    const int all_full = kTokens / kPageTokens * 6;
    Simulator simulator(machine_of(Machine::footprint(1, 5, window), all_full));
    simulator.add(run_of(kTokens - 10), 10);
    int most_in_use = 0;
    while (!simulator.scheduler().idle()) {
      simulator.step();
      most_in_use = std::max(most_in_use, simulator.stock().pages_in_use());
    }
    EXPECT_LE(most_in_use, Machine::footprint(1, 5, window).pages_to_run(kTokens));
    EXPECT_LT(simulator.stock().touched_pages(), all_full / 4) << window;  // with all that stays cached
  }
}

TEST(Windows, WhateverIsSaidToFitFinishes) {
  for (const Footprint& model : {Machine::footprint(0, 1, 20), Machine::footprint(2, 3, 16), kGemma}) {
    for (const int tokens : {1, 16, 17, 49, 600, 1000}) {
      Simulator simulator(machine_of(model, static_cast<int>(model.pages_to_run(tokens))));
      const RequestId id = simulator.add(run_of(tokens - tokens / 8), tokens / 8 + 1, 2);
      simulator.finish();
      EXPECT_EQ(simulator.client(id).generated_tokens, 2 * (tokens / 8 + 1));
    }
  }
}

TEST(Windows, ASequenceHoldsAtMostOnePartlyFilledPageAGroup) {
  Simulator simulator(machine_of(kGemma, 2000));
  for (int i = 0; i < 4; ++i) simulator.add(joined(run_of(37), run_of(600 + i, 1000 * i)), 40);
  while (!simulator.scheduler().idle()) {
    simulator.step();
    ASSERT_LE(simulator.stock().unfilled_slots(), simulator.requests_running() * kGemma.groups() * (kPageTokens - 1));
  }
}

// The pool has room for the marked windows, but not for all that the sequences leave behind.
class WindowReuse : public testing::Test {
 protected:
  int ask(const Tokens& prompt, int max_tokens) { return simulator_.run(prompt, {.max_tokens = max_tokens}); }

  Simulator simulator_{machine_of(kGemma, 1100)};
};

TEST_F(WindowReuse, AChatsNextTurnStartsWhereTheLastEnded) {
  ask(run_of(3000), 50);
  for (int turn = 1; turn <= 3; ++turn) {
    const Tokens history = simulator_.last_finished();
    EXPECT_EQ(ask(joined(history, run_of(100, 9000)), 50), history.size() - 1);
  }
}

TEST_F(WindowReuse, TheNextTurnMayDropTheReasoningAndTheOpeningOfTheAnswer) {
  for (const int reasoning : {1000, 3000}) {
    const Tokens question = run_of(2003, reasoning);
    ask(joined(question, {7, 7, 7, 7}), reasoning);
    EXPECT_EQ(ask(joined(question, run_of(100, 9000)), 1), question.size());
  }
}

TEST_F(WindowReuse, ASystemPromptIsSharedFromItsSecondUse) {
  const Tokens system = run_of(1501);
  ask(joined(system, run_of(900, 10'000)), 3000);
  for (int user = 2; user < 8; ++user) EXPECT_EQ(ask(joined(system, run_of(900, user * 10'000)), 100), system.size());
}

TEST_F(WindowReuse, ABranchPointThatWasMissedOnceIsKept) {
  const Tokens system = run_of(700);
  ask(joined(system, run_of(4000, 10'000)), 1);
  EXPECT_EQ(ask(joined(system, run_of(4000, 20'000)), 1), 0);
  EXPECT_EQ(ask(joined(system, run_of(4000, 30'000)), 1), system.size());
}

TEST(Windows, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  Simulator simulator(machine_of(kGemma, 4000));
  for (int i = 0; i < 6; ++i) simulator.add(joined(run_of(1003), run_of(700, 2000 + i)), 1);
  simulator.finish();
  EXPECT_EQ(simulator.counters().computed_tokens, 1003 + 6 * 700);
}

TEST(Models, TakeTurnsAndDrawPagesAsDemandMoves) {
  Simulator simulator(Machine{.sizes = {240}, .models = {Machine::footprint(2), kGemma, Machine::footprint(3)}});
  for (const int model : {0, 1, 2}) simulator.add(run_of(10), {.scope = {model}, .max_tokens = 50});
  for (int step = 0; step < 90; ++step) simulator.step();
  for (const int model : {0, 1, 2}) EXPECT_EQ(simulator.counters(model).generated_tokens, 30);
  simulator.finish();

  // Each in turn fills the whole pool. None finds what another has computed.
  EXPECT_EQ(simulator.run(run_of(120 * kPageTokens, 100), {.scope = {0}}), 0);
  EXPECT_EQ(simulator.run(run_of(70 * kPageTokens, 100), {.scope = {1}}), 0);
  EXPECT_EQ(simulator.run(run_of(80 * kPageTokens, 100), {.scope = {2}}), 0);
}

}  // namespace
}  // namespace pagoda::test
