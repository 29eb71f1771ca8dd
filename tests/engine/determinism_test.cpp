#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "engine/rig.h"

namespace pagoda::test {
namespace {

constexpr int kPromptTokens = 75;
constexpr int kAnswerTokens = 40;
constexpr int kRoomyPages = 200;

// The parameters are a model and a thread count. The reference is always the request alone, on one thread.
class BitIdentical : public testing::TestWithParam<std::tuple<const char*, int, CacheType>> {
 protected:
  BitIdentical() {
    Rig solo = make_rig(kRoomyPages, 1);
    vocabulary_ = solo.vocabulary();
    request_ = generation(kPromptTokens);
    alone_ = solo.run(request_)[0];
  }

  static Rig make_rig(int pool_pages, int threads = std::get<1>(GetParam())) {
    const CacheType type = std::get<2>(GetParam());
    return Rig({.models = {std::get<0>(GetParam())}, .pool_pages = pool_pages, .types = {type, type}},
               make_cpu_backend(threads));
  }

  Generation generation(int prompt_tokens) {
    Tokens prompt(prompt_tokens);
    std::ranges::generate(prompt, [&] { return random_() % vocabulary_; });
    return {.prompt = prompt,
            .max_tokens = kAnswerTokens,
            .sampling = {.frequency_penalty = 0.5, .top_logprobs = vocabulary_},
            .seed = random_()};
  }

  // Another request, which starts as ours does.
  Generation relative(int common_tokens, int own_tokens) {
    Generation other = generation(common_tokens + own_tokens);
    std::copy_n(request_.prompt.begin(), common_tokens, other.prompt.begin());
    if (own_tokens > 0) other.prompt[common_tokens] = (request_.prompt[common_tokens] + 1) % vocabulary_;
    return other;
  }

  void expect_as_alone(const Answer& answer) const {
    ASSERT_EQ(answer.size(), kAnswerTokens);
    ASSERT_EQ(answer[0].sample.top.size(), vocabulary_);
    EXPECT_EQ(tokens_of(answer), tokens_of(alone_));
    EXPECT_TRUE(bits_of(answer) == bits_of(alone_));
  }

  std::mt19937 random_{1};
  int vocabulary_;
  Generation request_;
  Answer alone_;
};

TEST_P(BitIdentical, Alone) { expect_as_alone(make_rig(kRoomyPages).run(request_)[0]); }

TEST_P(BitIdentical, InABatch) {
  std::vector<Generation> batch;
  batch.reserve(20);
  for (int i = 0; i < 19; ++i) batch.push_back(i % 2 ? generation(1 + 4 * i) : relative(4 * i, 3));
  batch.insert(batch.begin() + 7, request_);
  expect_as_alone(make_rig(kRoomyPages).run_together(batch)[7][0]);
}

// Each earlier request computes the next chunk of our prompt.
TEST_P(BitIdentical, InChunks) {
  Rig rig = make_rig(kRoomyPages);
  for (const int end : {1, 2, 5, 16, 17, 50, 64, 71}) {
    Generation head = relative(end, 0);
    head.max_tokens = 1;
    rig.run(head);
  }
  const Answer answer = rig.run(request_)[0];
  EXPECT_EQ(answer[0].cached_tokens, 71);
  expect_as_alone(answer);
}

TEST_P(BitIdentical, FromTheCache) {
  Rig rig = make_rig(kRoomyPages);
  rig.run(relative(37, 20));
  for (const int cached_tokens : {37, kPromptTokens - 1}) {
    const Answer answer = rig.run(request_)[0];
    EXPECT_EQ(answer[0].cached_tokens, cached_tokens);
    expect_as_alone(answer);
  }
}

TEST_P(BitIdentical, Forked) {
  Generation forked = request_;
  forked.choices = 4;
  const Reply reply = make_rig(kRoomyPages).run(forked);
  expect_as_alone(reply[0]);

  // A fork's last logprobs rest on all of its pages. Its text, read afresh as one prompt, must give the same.
  for (const Answer& fork : reply) {
    Generation afresh{.prompt = joined(request_.prompt, tokens_of(fork)), .sampling = request_.sampling};
    afresh.prompt.pop_back();
    const Sample sample = make_rig(kRoomyPages, 1).run(afresh)[0][0].sample;
    EXPECT_TRUE(bits_of(Sample{.top = sample.top}) == bits_of(Sample{.top = fork.back().sample.top}));
  }
}

TEST_P(BitIdentical, AfterPreemption) {
  Rig rig = make_rig(12);
  const Answer answer = rig.run_together({generation(kPromptTokens), request_})[1][0];
  EXPECT_GT(rig.engine().stats().preemptions, 0);
  EXPECT_EQ(answer.back().cached_tokens, 0);
  expect_as_alone(answer);
}

// Long enough to span several steps and several of the parts that attention is split into.
TEST_P(BitIdentical, InACrowdBehindALongPrefixInATightPool) {
  request_ = generation(1100);
  std::vector<Generation> crowd{request_};
  for (const int common_tokens : {1099, 1090, 1024, 1023, 700, 513}) crowd.push_back(relative(common_tokens, 20));
  const std::vector<Reply> replies = make_rig(84).run_together(crowd);
  for (size_t i = 0; i < crowd.size(); ++i) {
    alone_ = make_rig(kRoomyPages, 1).run(crowd[i])[0];
    expect_as_alone(replies[i][0]);
  }
}

std::string name_of_case(const testing::TestParamInfo<BitIdentical::ParamType>& test) {
  const auto [model, threads, type] = test.param;
  return fmt::format("{}_in_{}_on_{}_threads", std::filesystem::path(model).stem().string(), info(type).name, threads);
}

INSTANTIATE_TEST_SUITE_P(Logits, BitIdentical,
                         testing::Combine(testing::Values("models/qwen3", "models/llama.gguf"), testing::Range(1, 5),
                                          testing::Values(CacheType::kF16)),
                         name_of_case);

INSTANTIATE_TEST_SUITE_P(QuantisedLogits, BitIdentical,
                         testing::Combine(testing::Values("models/qwen2"), testing::Values(2),
                                          testing::Values(CacheType::kQ8_0, CacheType::kQ5_0, CacheType::kQ4_0)),
                         name_of_case);

}  // namespace
}  // namespace pagoda::test
