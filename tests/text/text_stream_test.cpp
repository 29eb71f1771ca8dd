#include "text/text_stream.h"

#include <gmock/gmock.h>

#include <random>

#include "formats/model_files.h"
#include "support/files.h"
#include "text/stop_strings.h"

namespace pagoda {
namespace {

using testing::ElementsAre;
using Strings = std::vector<std::string>;

// What each part lets through, and then the end of the text.
Strings pass_all(StopStrings& stops, const Strings& parts) {
  Strings out;
  for (const std::string& part : parts) out.push_back(stops.pass(part, true));
  out.push_back(stops.flush());
  return out;
}

std::string join(const Strings& parts) {
  std::string text;
  for (const std::string& part : parts) text += part;
  return text;
}

TEST(StopStrings, AMatchMayStartInsideOnePartAndEndInsideAnother) {
  const Strings strings{"", "STOP"};
  StopStrings stops(strings);
  EXPECT_THAT(pass_all(stops, {"go ", "onS", "TO", "Pped", "more"}), ElementsAre("go ", "on", "", "", "", ""));
  EXPECT_TRUE(stops.match());
}

TEST(StopStrings, HeldTextComesOutWhenTheMatchFailsOrTheTextEnds) {
  const Strings strings{"STOP"};
  StopStrings stops(strings);
  EXPECT_THAT(pass_all(stops, {"ST", "AR", "T ST"}), ElementsAre("", "STAR", "T ", "ST"));
  EXPECT_FALSE(stops.match());
}

TEST(StopStrings, AMatchWaitsOnlyForALongerOneThatBeganBeforeIt) {
  const Strings waits_strings{"bc", "abcd"};
  StopStrings waits(waits_strings);
  EXPECT_EQ(waits.pass("xabc", true), "x");
  EXPECT_FALSE(waits.match());
  EXPECT_EQ(waits.pass("!", true), "a");
  EXPECT_TRUE(waits.match());

  const Strings at_once_strings{"\n", "\n\n"};
  StopStrings at_once(at_once_strings);
  EXPECT_EQ(at_once.pass("x\n", true), "x");
  EXPECT_TRUE(at_once.match());
}

TEST(StopStrings, TheTextEndsAtTheEarliestMatchHoweverItIsCut) {
  std::mt19937 random(1);
  const auto words = [&](size_t count, size_t shortest, size_t longest) {
    Strings out(count);
    for (std::string& word : out) {
      for (size_t size = shortest + random() % (longest - shortest + 1); size > 0; --size) word += "aab"[random() % 3];
    }
    return out;
  };
  for (int round = 0; round < 20'000; ++round) {
    const Strings strings = words(random() % 4, 2, 8);
    const Strings parts = words(random() % 12, 0, 4);
    const std::string text = join(parts);
    size_t end = std::string::npos;
    for (const std::string& string : strings) end = std::min(end, text.find(string));

    StopStrings stops(strings);
    ASSERT_EQ(join(pass_all(stops, parts)), text.substr(0, end));
    ASSERT_EQ(stops.match().has_value(), end != std::string::npos);
  }
}

class TextStreamTest : public testing::Test {
 protected:
  // The golden SentencePiece vocabulary has its byte tokens from id 1 on.
  static TokenId byte_token(unsigned char byte) { return 1 + byte; }

  std::string stream_bytes(std::string_view bytes) const {
    TextStream stream(tokenizer, false);
    std::string text;
    for (const char byte : bytes) text += stream.push(byte_token(byte));
    return text + stream.flush();
  }

  const Tokenizer tokenizer{ModelFiles(test::golden("tokenizers/llama2"))};
};

TEST_F(TextStreamTest, ACharacterComesOutWithItsLastByte) {
  TextStream stream(tokenizer, false);
  Strings out;
  for (const char byte : std::string_view("🙂")) out.push_back(stream.push(byte_token(byte)));
  EXPECT_THAT(out, ElementsAre("", "", "", "🙂"));
}

// As Python's bytes.decode(errors="replace") gives them.
TEST_F(TextStreamTest, EachLongestBrokenSequenceBecomesOneReplacementCharacter) {
  EXPECT_EQ(stream_bytes("x\xF0\x9F\x99y"), "x\uFFFDy");
  EXPECT_EQ(stream_bytes("x\xF0\x9F\x99"), "x\uFFFD");
  EXPECT_EQ(stream_bytes("\xE2\x82\xE2\x82\xAC"), "\uFFFD€");
  EXPECT_EQ(stream_bytes("\x80\xFF\xC0\xAF"), "\uFFFD\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream_bytes("\xE0\x80\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream_bytes("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream_bytes("\xF4\x90\x80\x80"), "\uFFFD\uFFFD\uFFFD\uFFFD");
}

TEST_F(TextStreamTest, OnlyATextsFirstWordLosesItsSpace) {
  for (const bool starts_text : {true, false}) {
    TextStream made(tokenizer, starts_text);
    TextStream stream = std::move(made);
    std::string text = stream.push(tokenizer.size());
    for (const TokenId id : tokenizer.encode("the tide<|end_of_text|>", true)) text += stream.push(id);
    EXPECT_EQ(text, starts_text ? "the tide" : " the tide");
  }
}

}  // namespace
}  // namespace pagoda
