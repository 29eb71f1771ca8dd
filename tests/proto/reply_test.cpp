#include <gtest/gtest.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <random>

#include "proto/api_error.h"
#include "proto/dialect.h"
#include "proto/json_text.h"

namespace pagoda {
namespace {

constexpr Usage kUsage{.prompt_tokens = 7, .cached_tokens = 4, .completion_tokens = 2};

// "é!" in three tokens, the first two of which are half a character each.
Delta scored_delta() {
  const float impossible = -std::numeric_limits<float>::infinity();
  return {
      .text = "é!",
      .scores = {{{"\xC3", -0.5}, {{"\xC3", -0.5}, {"x", impossible}}}, {{"\xA9", -1}, {}}, {{"!", -2}, {{"?", -1}}}},
      .finish = FinishReason::kLength};
}

Json whole(const Dialect& dialect, const Delta& delta) {
  const Request request{.model = "m\"", .prompts = {RawText()}};
  return Json::parse(dialect.make_writer(request)->whole({&delta, 1}, kUsage));
}

Json event(ReplyWriter& writer, const Delta& delta) {
  std::string out;
  writer.append_event(out, delta, kUsage);
  EXPECT_TRUE(out.starts_with("data: {") && out.find('\n') == out.size() - 2 && out.ends_with("\n\n")) << out;
  return Json::parse(out.substr(6));
}

TEST(JsonText, AnyBytesMakeValidJsonAndUtf8ComesBackUnchanged) {
  std::mt19937 random(1);
  const std::string_view pieces[] = {"a", "\"", "\\", "\n", {"\0", 1}, "\x7F", "é", "🌱", "\xFF", "\xE2\x80"};
  for (int i = 0; i < 2000; ++i) {
    std::string text;
    for (unsigned n = random() % 6; n > 0; --n) text += pieces[random() % std::size(pieces)];
    const bool valid = text.find('\xFF') == text.npos && text.find('\xE2') == text.npos;
    EXPECT_EQ(is_utf8(text), valid);
    EXPECT_EQ(Json::parse(json_string(text)) == text, valid);
  }
}

TEST(Reply, ErrorsHaveOpenAisShape) {
  EXPECT_EQ(ApiError({404, "gone"}, "no \"{}\"", 1).json(),
            R"({"error":{"message":"no \"1\"","type":"invalid_request_error","param":null,"code":"gone"}})");
  EXPECT_EQ(ApiError({503}, "later").event(),
            R"(data: {"error":{"message":"later","type":"server_error","param":null,"code":null}})"
            "\n\n");
}

TEST(Reply, ChatLogprobsCarryEachTokensBytes) {
  const Json reply = whole(kOpenAiChat, scored_delta());
  EXPECT_EQ(reply["model"], "m\"");
  EXPECT_EQ(reply["choices"][0]["message"].dump(), R"({"role":"assistant","content":"é!"})");
  EXPECT_EQ(reply["choices"][0]["logprobs"]["content"][0].dump(),
            R"({"token":"bytes:\\xc3","logprob":-0.5,"bytes":[195],"top_logprobs":[)"
            R"({"token":"bytes:\\xc3","logprob":-0.5,"bytes":[195]},{"token":"x","logprob":-9999,"bytes":[120]}]})");
}

TEST(Reply, CompletionLogprobsCountCharactersAndIncludeTheChosenToken) {
  const Json logprobs = whole(kOpenAiCompletions, scored_delta())["choices"][0]["logprobs"];
  EXPECT_EQ(logprobs["text_offset"].dump(), "[0,1,1]");
  EXPECT_EQ(logprobs["token_logprobs"].dump(), "[-0.5,-1,-2]");
  EXPECT_EQ(logprobs["top_logprobs"][2].dump(), R"({"?":-1,"!":-2})");
}

TEST(Reply, EachChoicesFirstChunkHasTheRoleAndItsText) {
  const auto writer = kOpenAiChat.make_writer({.prompts = {RawText()}, .choices_per_prompt = 2, .stream = true});
  EXPECT_EQ(event(*writer, {0, "a\n"})["choices"][0]["delta"].dump(), R"({"role":"assistant","content":"a\n"})");
  EXPECT_EQ(event(*writer, {0, "b"})["choices"][0]["delta"].dump(), R"({"content":"b"})");
  EXPECT_EQ(event(*writer, {1, "c"})["choices"][0]["delta"]["role"], "assistant");
}

TEST(Reply, UsageComesLastInAChunkWithoutChoices) {
  const auto writer = kOpenAiCompletions.make_writer({.prompts = {RawText()}, .stream = true, .usage_at_end = true});
  EXPECT_TRUE(event(*writer, {0, "a"}).at("usage").is_null());
  std::string out;
  writer->append_end(out, kUsage);
  EXPECT_TRUE(out.ends_with(R"("choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2,"total_tokens":9,)"
                            R"("prompt_tokens_details":{"cached_tokens":4}}})"
                            "\n\ndata: [DONE]\n\n"))
      << out;
}

}  // namespace
}  // namespace pagoda
