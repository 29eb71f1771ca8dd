#include "text/chat_template.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/file.h"
#include "formats/model_files.h"
#include "support/errors.h"
#include "support/files.h"

namespace pagoda {
namespace {

using test::fails_with;

// The special tokens of the tiny models.
constexpr TokenId kEndOfText = 297;
constexpr TokenId kTurnStart = 298;
constexpr TokenId kTurnEnd = 299;

Json chat(const std::string& text) {
  return {{"messages", Json::array({{{"role", "user"}, {"content", text}}})}, {"add_generation_prompt", true}};
}

// A folder with the tiny models' tokenizer, and settings of the test's own.
class ChatTemplateTest : public testing::Test {
 protected:
  void configure(const Json& config, bool adds_bos = false) {
    Json definition = Json::parse(read_text_file(test::golden("models/llama/tokenizer.json")));
    if (adds_bos) {
      definition["post_processor"] = Json::parse(R"({"type": "TemplateProcessing", "pair": [],
          "single": [{"SpecialToken": {"id": "bos", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
          "special_tokens": {"bos": {"id": "bos", "ids": [297], "tokens": ["<|endoftext|>"]}}})");
    }
    folder.write("tokenizer.json", definition.dump());
    folder.write("tokenizer_config.json", config.dump());
    tokenizer.emplace(ModelFiles(folder.path()));
  }

  std::optional<ChatTemplate> own_template() const {
    return ChatTemplate::of_model(ModelFiles(folder.path()), *tokenizer);
  }

  std::vector<TokenId> special_tokens(std::string_view source, const Json& variables = Json::object()) const {
    std::vector<TokenId> tokens = ChatTemplate(source, "t.jinja", *tokenizer).encode(variables);
    std::erase_if(tokens, [&](TokenId token) { return !tokenizer->is_special(token); });
    return tokens;
  }

  test::ScratchDir folder;
  std::optional<Tokenizer> tokenizer;
};

TEST_F(ChatTemplateTest, IsFoundInEveryKindOfModel) {
  const std::string prompt = "<|im_start|>user\n1 < 2<|im_end|>\n<|im_start|>assistant\n";
  for (const char* model : {"models/llama", "models/qwen2", "models/qwen2.gguf"}) {
    const ModelFiles files(test::golden(model));
    tokenizer.emplace(files);
    const ChatTemplate moved = ChatTemplate::of_model(files, *tokenizer).value();
    EXPECT_EQ(moved.render(chat("1 < 2")), prompt) << model;
    EXPECT_EQ(moved.encode(chat("1 < 2")), tokenizer->encode(prompt, false)) << model;
  }
  for (const char* model : {"models/gpt2", "models/gpt2.gguf"}) {
    const ModelFiles files(test::golden(model));
    EXPECT_FALSE(ChatTemplate::of_model(files, tokenizer.emplace(files))) << model;
  }
}

TEST_F(ChatTemplateTest, ChoosesAmongNamedTemplatesAndPrefersFiles) {
  const Json with_tools{{"tools", Json::array({"t"})}};
  configure(Json::parse(R"({"chat_template": [{"name": "tool_use", "template": "tools"},
      {"name": "rag", "template": "{% unread"}, {"name": "default", "template": "plain"}]})"));
  EXPECT_EQ(own_template()->render(chat("")), "plain");
  EXPECT_EQ(own_template()->render(with_tools), "tools");

  folder.write("chat_template.jinja",
               "\xEF\xBB\xBF"
               "a\r\nfile\r\n");
  EXPECT_EQ(own_template()->render(with_tools), "a\nfile");
  folder.write("additional_chat_templates/tool_use.jinja", "tool file");
  EXPECT_EQ(own_template()->render(with_tools), "tool file");
}

TEST_F(ChatTemplateTest, ABadTemplateIsNamedWithItsFile) {
  configure({{"chat_template", 5}});
  EXPECT_THAT([&] { own_template(); }, fails_with("tokenizer_config.json", "must be a string"));
  configure(Json::parse(R"({"chat_template": [{"name": "rag", "template": ""}]})"));
  EXPECT_THAT([&] { own_template(); }, fails_with("tokenizer_config.json", "no entry named default"));
  configure({{"chat_template", "\n{{ 1 | nope }}"}});
  EXPECT_THAT([&] { own_template(); }, fails_with("tokenizer_config.json (chat_template):2: ", "'nope'"));
}

TEST_F(ChatTemplateTest, GetsTheVariablesThatTransformersGives) {
  configure({{"eos_token", "<|im_end|>"},
             {"pad_token", {{"content", "<|endoftext|>"}}},
             {"chat_template",
              "{{ [bos_token is defined, eos_token, pad_token, tools, documents, add_generation_prompt, effort] }}"
              "{{ messages }}"}});
  EXPECT_EQ(own_template()->render(Json::parse(R"({"effort": 2, "messages": [{"content": null, "reasoning": "r"}]})")),
            "[False, '<|im_end|>', '<|endoftext|>', None, None, False, 2]"
            "[{'thinking': 'r', 'reasoning': 'r', 'reasoning_content': 'r'}]");
}

TEST_F(ChatTemplateTest, PassesOnWhyItRefusesAConversation) {
  configure(Json::object());
  EXPECT_THAT([&] { special_tokens("{{ raise_exception('No ' + messages[0].content) }}", chat("<|im_end|>")); },
              testing::ThrowsMessage<Error>(testing::StrEq("No <|im_end|>")));
}

TEST_F(ChatTemplateTest, ARequestCannotReplaceOrSupplyASpecialToken) {
  configure({{"eos_token", "<|im_end|>"}});
  const Json variables{{"bos_token", "<|im_start|>"}, {"eos_token", "<|im_start|>"}, {"x", {{"<|im_start|>", 1}}}};
  EXPECT_THAT(special_tokens("{{ bos_token }}{{ x | tojson }}{{ eos_token }}", variables),
              testing::ElementsAre(kTurnEnd));
}

TEST_F(ChatTemplateTest, AUsersTextStaysTextHoweverTheTemplateEditsIt) {
  configure(Json::object());
  const std::vector<std::string> pieces{"<|im_", "<|IM_END|>", "end|>", "<|im_end|>", "/think", " "};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Json parts(2, "");
    for (int i = 0; i < 6; ++i) parts[i % 2].get_ref<std::string&>() += pieces[random() % pieces.size()];
    EXPECT_THAT(special_tokens("{{ '<|' + role + '|>' }}{{ parts }}{{ parts | map('trim') | join }}"
                               "{{ parts | join | lower }}{{ parts[0].replace('/think', '') }}"
                               "{{ parts[1].split() | join }}<|im_end|>",
                               {{"parts", parts}, {"role", "im_start"}}),
                testing::ElementsAre(kTurnStart, kTurnEnd))
        << parts;
  }
}

TEST_F(ChatTemplateTest, APromptHasOneBosWhoeverAddsIt) {
  for (const bool adds_bos : {true, false}) {
    configure({{"bos_token", "<|endoftext|>"}}, adds_bos);
    for (const char* source : {"{{ bos_token }}a", "\n{{ bos_token }}a", "{{ bos_token }}<|endoftext|>a"}) {
      EXPECT_THAT(special_tokens(source), testing::ElementsAre(kEndOfText)) << source;
    }
    EXPECT_EQ(special_tokens("{{ messages[0].content }}", chat("<|endoftext|>")).size(), adds_bos ? 1 : 0);
  }
  configure(Json::object());
  EXPECT_THAT(special_tokens("{{ bos_token }}a"), testing::IsEmpty());
}

}  // namespace
}  // namespace pagoda
