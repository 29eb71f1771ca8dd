// Constraints, scores, embeddings, adapters and several models.
#include <gmock/gmock.h>

#include <future>

#include "engine/rig.h"

namespace pagoda::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using testing::SizeIs;

constexpr std::string_view kModel = "models/qwen3";
constexpr TokenId kEnd = 31;

// Allows the two tokens that follow the last one in a cycle, and after `length` tokens only the end.
class Cycle : public Constraint {
 public:
  explicit Cycle(int length) : left_(length) {}

  std::unique_ptr<Constraint> clone() const override { return std::make_unique<Cycle>(*this); }

  TokenMask allowed() override {
    mask_ = left_ == 0 ? 1U << kEnd : 1U << (last_ + 1) % 30 | 1U << (last_ + 2) % 30;
    return {&mask_, 1};
  }

  void accept(TokenId token) override {
    last_ = token;
    --left_;
  }

 private:
  int left_;
  TokenId last_ = 0;
  uint32_t mask_ = 0;
};

TEST(Constraints, HoldForEachChoiceThroughPreemptionAndWinOverMinTokens) {
  Rig rig(kModel, 8);
  const auto cycle = std::make_shared<Cycle>(50);
  const Generation generation{.prompt = run_of(20),
                              .choices = 4,
                              .max_tokens = 90,
                              .min_tokens = 80,
                              .end_tokens = {kEnd},
                              .constraint = cycle};
  const Reply reply = rig.run(generation);
  EXPECT_GT(rig.engine().stats().preemptions, 0);
  EXPECT_NE(tokens_of(reply[0]), tokens_of(reply[1]));
  for (const Answer& answer : reply) {
    EXPECT_THAT(answer, SizeIs(51));
    Cycle judge = *cycle;
    for (const TokenId token : tokens_of(answer)) {
      ASSERT_TRUE(allows(judge.allowed(), token));
      judge.accept(token);
    }
  }
}

TEST(Scores, AreTheLogprobsThatTheTokensWereDrawnWithEvenOnACachedPrompt) {
  constexpr int kTokens = 2 * kMaxSequences + 50;
  Rig rig(kModel, 60);
  const Sampling sampling{.top_logprobs = 3};
  const Answer drawn = rig.run({.prompt = {5}, .max_tokens = kTokens, .sampling = sampling})[0];
  const Generation scoring{
      .prompt = joined({5}, tokens_of(drawn)), .choices = 2, .sampling = sampling, .scores_prompt = true};

  // Alone, and behind a request that outgrows the pool while the prompt is being scored.
  const Generation hog{.prompt = random_tokens(23 * kPageTokens - 1, 1), .max_tokens = 100};
  for (const Reply& reply : {rig.run(scoring), rig.run_together({hog, scoring})[1]}) {
    const std::vector<Sample>& scores = reply[0][0].prompt_scores;
    ASSERT_THAT(scores, SizeIs(kTokens));
    for (int i = 0; i < kTokens; ++i) ASSERT_EQ(bits_of(scores[i]), bits_of(drawn[i].sample)) << i;
    EXPECT_THAT(reply[1][0].prompt_scores, SizeIs(0));
  }
}

std::vector<float> embed(Rig& rig, const Tokens& prompt, Pooling pooling) {
  const Reply reply = rig.run({.prompt = prompt, .pooling = pooling});
  EXPECT_THAT(reply, ElementsAre(SizeIs(1)));
  return reply[0][0].embedding;
}

TEST(Embeddings, PoolTheStatesOfTheRightTokens) {
  Rig rig(kModel, 10);
  const Tokens prompt = random_tokens(40, 1);
  std::vector<float> mean = embed(rig, {prompt[0]}, Pooling::kLast);
  ASSERT_FALSE(mean.empty());
  EXPECT_EQ(embed(rig, prompt, Pooling::kFirst), mean);
  for (int length = 2; length <= 40; ++length) {
    const std::vector<float> state = embed(rig, {prompt.begin(), prompt.begin() + length}, Pooling::kLast);
    for (size_t i = 0; i < mean.size(); ++i) mean[i] += (state[i] - mean[i]) / static_cast<float>(length);
  }
  EXPECT_THAT(embed(rig, prompt, Pooling::kMean), Pointwise(FloatNear(1e-4), mean));
}

TEST(Embeddings, AreTheSameBitsHoweverThePromptIsChunked) {
  for (const Pooling pooling : {Pooling::kLast, Pooling::kMean}) {
    const Generation embedding{.prompt = random_tokens(700, 1), .pooling = pooling};
    const Generation other{.prompt = random_tokens(333, 2), .pooling = Pooling::kMean};
    const Generation chat{.prompt = random_tokens(77, 1), .max_tokens = 9};
    Rig rig(kModel, 200);
    const std::vector<Reply> replies = rig.run_together({chat, other, embedding, embedding});
    Rig alone(kModel, 44);
    EXPECT_EQ(replies[2][0][0].embedding, embed(alone, embedding.prompt, pooling));
    EXPECT_EQ(replies[3][0][0].embedding, replies[2][0][0].embedding);
  }
}

Generation probe(int model, int adapter) {
  return {.prompt = random_tokens(70, 1),
          .max_tokens = 30,
          .sampling = {.top_logprobs = 5},
          .model = model,
          .adapter = adapter};
}

TEST(Adapters, RunInOneBatchAndNeverShareAPage) {
  const RigSetup setup{{"models/llama"}, 40, {"adapters/default", "adapters/patterns"}};
  Rig rig(setup);
  const std::vector<Reply> replies = rig.run_together({probe(0, kNoAdapter), probe(0, 0), probe(0, 1)});
  EXPECT_LT(rig.engine().stats().steps, 2 * 30);
  EXPECT_EQ(rig.engine().stats().cached_prompt_tokens, 0);
  for (const int adapter : {kNoAdapter, 0, 1}) {
    EXPECT_EQ(bits_of(replies[adapter + 1][0]), bits_of(Rig(setup).run(probe(0, adapter))[0]));
    EXPECT_NE(bits_of(replies[adapter + 1][0]), bits_of(replies[(adapter + 2) % 3][0]));
  }
}

TEST(SeveralModels, GiveFromOneTightPoolWhatEachGivesAlone) {
  const std::vector<std::string_view> models{kModel, "models/gemma3", "models/gpt_oss", "models/mistral"};
  Rig rig(RigSetup{models, 60});
  std::vector<Generation> generations(8);
  for (int i = 0; i < 8; ++i) generations[i] = probe(i % 4, kNoAdapter);
  const std::vector<Reply> replies = rig.run_together(generations);
  for (int i = 0; i < 8; ++i) {
    EXPECT_EQ(bits_of(replies[i][0]), bits_of(Rig(models[i % 4], 100).run(probe(0, kNoAdapter))[0])) << i;
  }
  const EngineStats stats = rig.engine().stats();
  EXPECT_GT(stats.evictions, 0);
  EXPECT_EQ(stats.models[2].generated_tokens, 2 * 30);
}

TEST(Windows, GiveTheSameBitsFromTheCacheAndInTheSmallestPool) {
  for (const auto& [model, least_pages] :
       {std::pair("models/gemma3", 13 + 5 * 4), {"models/mistral", 4}, {"models/gpt_oss", 13 + 3}}) {
    Rig rig(model, 200);
    const Tokens history = joined(random_tokens(70, 1), tokens_of(rig.run(probe(0, kNoAdapter))[0]));
    Generation next_turn = probe(0, kNoAdapter);
    next_turn.prompt = joined(history, random_tokens(70, 2));
    const Answer answer = rig.run(next_turn)[0];
    EXPECT_EQ(answer[0].cached_tokens, history.size() - 1) << model;
    EXPECT_EQ(bits_of(answer), bits_of(Rig(model, least_pages).run(next_turn)[0])) << model;
  }
}

TEST(Statistics, ShowWhatIsSharedAndWhoHoldsIt) {
  constexpr UserId kUser{7};
  Rig rig(kModel, 20);
  std::promise<EngineStats> stats;
  std::promise<PageMap> map;
  int events = 0;
  rig.engine().submit({.prompt = run_of(40), .choices = 3, .max_tokens = 5, .share = {kUser}}, [&](const TokenEvent&) {
    if (++events != 2) return;  // each choice has copied the last page, and the first has added a token
    stats.set_value(rig.engine().stats());
    rig.engine().map_pages([&](PageMap pages) { map.set_value(std::move(pages)); });
  });
  const EngineStats seen = stats.get_future().get();
  EXPECT_THAT((std::array{seen.pages_free, seen.pages_in_use, seen.pages_shared}), ElementsAre(15, 5, 2));
  EXPECT_EQ(seen.pages_saved, 2 * 2);
  EXPECT_EQ(seen.unfilled_slots, 7 + 8 + 8);
  EXPECT_EQ(seen.copies_on_write, 3);

  const PageMap pages = map.get_future().get();
  EXPECT_EQ(std::ranges::count(pages, PageState::kShared, &PageView::state), 2);
  EXPECT_EQ(std::ranges::count(pages, PageState::kInUse, &PageView::state), 3);
  EXPECT_EQ(pages[0].user, kUser);

  rig.run({.prompt = run_of(9, 1), .max_tokens = 10});
  const EngineStats idle = rig.engine().stats();
  ASSERT_THAT(idle.users, SizeIs(2));
  EXPECT_EQ(idle.users[0].user, kUser);
  EXPECT_EQ(idle.users[0].pages_cached + idle.users[1].pages_cached, idle.pages_cached);
  EXPECT_EQ(idle.models[0].step_tokens.sum, idle.computed_tokens);
}

}  // namespace
}  // namespace pagoda::test
