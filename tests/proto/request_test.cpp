#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "proto/api_error.h"
#include "proto/dialect.h"
#include "proto/json_body.h"
#include "proto/limits.h"
#include "support/errors.h"

namespace pagoda {
namespace {

using test::fails_with;

Request read(const Dialect& dialect, std::string_view body) {
  const Json json = parse_json_body(body);
  return dialect.read(Field(json));
}

Request chat(std::string_view more) {
  return read(kOpenAiChat, fmt::format(R"({{"messages":[{{"role":"user","content":"hi"}}],{}}})", more));
}

Request completion(std::string_view members) { return read(kOpenAiCompletions, fmt::format("{{{}}}", members)); }

const Json& variables(const Request& request) { return *std::get<Conversation>(request.prompts.at(0)).variables; }

std::string as_template_sees(std::string_view message) {
  const Request request = read(kOpenAiChat, fmt::format(R"({{"messages":[{}]}})", message));
  return variables(request)["messages"][0].dump();
}

std::string list_of(std::string_view item, size_t count) {
  std::string list = "[";
  for (size_t i = 0; i < count; ++i) list.append(item) += ',';
  list.back() = ']';
  return list;
}

Json random_json(std::mt19937& random, int depth) {
  const unsigned kind = random() % (depth > 0 ? 7 : 5);
  const Json leaves[] = {nullptr, random() % 2 == 0, static_cast<int>(random()), random() / 7.0, "é\n\"🌱"};
  if (kind < 5) return leaves[kind];
  Json nest = kind == 5 ? Json::array() : Json::object();
  for (unsigned i = random() % 5; i > 0; --i) {
    (kind == 5 ? nest.emplace_back() : nest[std::to_string(random())]) = random_json(random, depth - 1);
  }
  return nest;
}

TEST(JsonBody, ReadsBackAnyDocumentWithItsKeysInOrder) {
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    const std::string text = random_json(random, 5).dump();
    EXPECT_EQ(parse_json_body(text).dump(), text);
  }
}

TEST(JsonBody, SkipsAByteOrderMark) { EXPECT_EQ(parse_json_body("\xEF\xBB\xBF[1]").dump(), "[1]"); }

TEST(JsonBody, SaysWhereItIsBroken) {
  for (const char* text : {"", "{", R"({"a":1}x)", "\"\xFF\"", R"("\ud83d")"}) {
    EXPECT_THAT([&] { parse_json_body(text); }, fails_with("not valid JSON", "line 1"));
  }
  EXPECT_THAT([] { parse_json_body(R"({"a":1,"b":2,"a":3})"); }, fails_with("'a' twice"));
}

TEST(JsonBody, TakesUpToEachLimitAndNoMore) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json_body(nested(kMaxJsonDepth)).is_array());
  EXPECT_THAT([&] { parse_json_body(nested(kMaxJsonDepth + 1)); }, fails_with("64 levels"));

  std::string members = R"("0":0)";
  for (size_t i = 1; i < kMaxJsonObjectKeys; ++i) members += fmt::format(R"(,"{}":0)", i);
  EXPECT_EQ(parse_json_body("{" + members + "}").size(), kMaxJsonObjectKeys);
  EXPECT_THAT([&] { parse_json_body("{" + members + R"(,"x":0})"); }, fails_with("4096 keys"));

  EXPECT_THAT([] { parse_json_body(list_of("0", kMaxJsonValues)); }, fails_with("JSON values"));
}

TEST(ChatRequest, TextPartsAreThePlainString) {
  EXPECT_EQ(as_template_sees(R"({"role":"user","content":[{"type":"text","text":"a "},{"type":"text","text":"b"}]})"),
            R"({"role":"user","content":"a b"})");
}

TEST(ChatRequest, OtherPartsAreRefusedByName) {
  for (const char* type : {"image_url", "input_audio", "file"}) {
    EXPECT_THAT([&] { as_template_sees(fmt::format(R"({{"role":"user","content":[{{"type":"{}"}}]}})", type)); },
                fails_with("messages[0].content[0].type", type));
  }
}

TEST(ChatRequest, DeveloperIsSystemAndUnknownRolesAreRefused) {
  EXPECT_EQ(as_template_sees(R"({"role":"developer","content":"x","name":"n","tool_calls":[]})"),
            R"({"role":"system","content":"x","name":"n"})");
  EXPECT_THAT([] { as_template_sees(R"({"role":"narrator","content":"x"})"); }, fails_with("role", "narrator"));
}

TEST(ChatRequest, ReplayedArgumentsAreParsedIfTheyCanBe) {
  const auto arguments = [](std::string_view sent) {
    const Json message = Json::parse(as_template_sees(fmt::format(
        R"({{"role":"assistant","content":null,"tool_calls":[{{"id":"c","function":{{"name":"f","arguments":{}}}}}]}})",
        sent)));
    EXPECT_EQ(message["content"], "");
    return message["tool_calls"][0]["function"]["arguments"].dump();
  };
  EXPECT_EQ(arguments(R"("{\"z\": 1, \"a\": 2}")"), R"({"z":1,"a":2})");
  EXPECT_EQ(arguments(R"({"z":1})"), R"({"z":1})");
  EXPECT_EQ(arguments(R"("")"), "{}");
  EXPECT_EQ(arguments(R"("{cut")"), R"("{cut")");
}

TEST(ChatRequest, TemplateArgumentsArePassedOnButCannotReplaceTheMessages) {
  const Request request = chat(R"("reasoning_effort":"low","chat_template_kwargs":{"enable_thinking":false})");
  EXPECT_EQ(variables(request)["reasoning_effort"], "low");
  EXPECT_EQ(variables(request)["enable_thinking"], false);
  EXPECT_EQ(variables(request)["add_generation_prompt"], true);
  EXPECT_THAT([] { chat(R"("chat_template_kwargs":{"messages":[]})"); }, fails_with("chat_template_kwargs.messages"));
}

TEST(Options, NullsUnknownFieldsAndHarmlessValuesAreFine) {
  const Request request = chat(
      R"("temperature":null,"stop":null,"n":null,"stream_options":null,"logit_bias":null,"shiny":{"a":1},"tools":[],)"
      R"("tool_choice":"auto","response_format":{"type":"text"},"echo":false,"best_of":1,"length_penalty":1.0,"seed":-1)");
  EXPECT_FALSE(request.sampling.temperature || request.max_tokens || request.seed || request.sampling.top_logprobs);
  EXPECT_EQ(request.choice_count(), 1);
}

TEST(Options, WhatWeCannotHonourIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {"tools", R"([{"type":"custom"}])"},
      {"tool_choice", R"("sometimes")"},
      {"response_format", R"({"type":"grammar"})"},
      {"echo", "true"},
      {"suffix", R"("end")"},
      {"best_of", "2"},
      {"guided_json", "{}"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { chat(fmt::format(R"("{}":{})", bad.first, bad.second)); }, fails_with(bad.first, "not support"));
  }
}

TEST(Options, BadValuesAreRefusedWithTheFieldAndTheValue) {
  const std::pair<const char*, const char*> cases[] = {
      {"temperature", "-1"},
      {"temperature", R"("hot")"},
      {"top_p", "1.5"},
      {"n", "0"},
      {"n", "129"},
      {"max_tokens", "0"},
      {"max_tokens", "2.5"},
      {"max_tokens", "99999999999"},
      {"stream", "1"},
      {"top_logprobs", "21"},
      {"seed", R"("one")"},
      {"stop", "7"},
      {"top_k", "-2"},
      {"presence_penalty", "3"},
      {"repetition_penalty", "0"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { chat(fmt::format(R"("{}":{})", bad.first, bad.second)); }, fails_with(bad.first, bad.second));
  }
  EXPECT_THAT([] { chat(R"("logit_bias":{"the":1})"); }, fails_with("logit_bias.the", "token ids"));
  EXPECT_THAT([] { chat(R"("min_tokens":5,"max_tokens":4)"); }, fails_with("min_tokens", "0 to 4"));
  EXPECT_THAT([] { chat(R"("top_logprobs":2)"); }, fails_with("`logprobs` must be true"));
  EXPECT_THAT([] { read(kOpenAiChat, "[]"); }, fails_with("The body must be an object"));
  EXPECT_THAT([] { read(kOpenAiChat, "{}"); }, fails_with("messages", "missing"));
}

TEST(Options, ListsHaveLimits) {
  EXPECT_EQ(chat(R"("stop":)" + list_of(R"("x")", kMaxStopStrings)).stop_strings.size(), kMaxStopStrings);
  EXPECT_THAT([] { chat(R"("stop":)" + list_of(R"("x")", kMaxStopStrings + 1)); }, fails_with("stop", "at most 128"));
  EXPECT_THAT([] { chat(R"("stop":")" + std::string(kMaxStopBytes + 1, 'x') + '"'); }, fails_with("512 bytes"));
  EXPECT_THAT([] { completion(R"("n":128,"prompt":)" + list_of("[1]", 9)); }, fails_with("prompt", "at most 8"));
  EXPECT_THAT([] { read(kOpenAiChat, R"({"messages":)" + list_of("{}", kMaxMessages + 1) + "}"); },
              fails_with("messages", "at most 16384"));
}

TEST(Options, TheRequestOverridesOnlyTheDefaultsThatItNames) {
  const Request request = chat(R"("top_k":-1,"min_p":0.25,"logit_bias":{"7":-100},"max_tokens":9,)"
                               R"("max_completion_tokens":5.0,"seed":18446744073709551615)");
  const Sampling sampling = request.sampling.over({.temperature = 0.5, .top_k = 20});
  EXPECT_EQ(sampling.temperature, 0.5);
  EXPECT_EQ(sampling.top_k, 0);
  EXPECT_EQ(sampling.min_p, 0.25);
  EXPECT_EQ(sampling.logit_bias.at(0).token, 7);
  EXPECT_EQ(request.max_tokens, 5);
  EXPECT_EQ(request.seed, UINT64_MAX);
}

TEST(Options, TheFlexTierIsBackgroundWork) {
  EXPECT_TRUE(chat(R"("service_tier":"flex")").background);
  EXPECT_FALSE(chat(R"("service_tier":"auto")").background);
}

Request with_tools(std::string_view more) {
  return chat(fmt::format(R"("tools":[{{"function":{{"parameters":{{"z":1,"a":2}},"name":"f","strict":null}}}},)"
                          R"({{"type":"function","function":{{"name":"g","strict":true}}}}],{})",
                          more));
}

TEST(Tools, TheTemplateSeesAllOfThemAsSentWhateverTheChoice) {
  for (const char* choice : {R"("none")", R"("required")", R"({"type":"function","function":{"name":"g"}})"}) {
    EXPECT_EQ(variables(with_tools(fmt::format(R"("tool_choice":{})", choice)))["tools"].dump(),
              R"([{"type":"function","function":{"parameters":{"z":1,"a":2},"name":"f"}},)"
              R"({"type":"function","function":{"name":"g","strict":true}}])");
  }
  EXPECT_FALSE(variables(chat(R"("tools":[])")).contains("tools"));
}

TEST(Tools, AChoiceNarrowsWhatMayBeCalled) {
  const AnswerRules named = with_tools(R"("tool_choice":{"type":"function","function":{"name":"g"}})").rules;
  EXPECT_TRUE(named.tools.size() == 1 && named.tools[0].name == "g" && named.tools[0].strict);
  EXPECT_TRUE(named.tool_choice == ToolChoice::kRequired && !named.parallel_calls);
  const AnswerRules allowed = with_tools(R"("tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto",)"
                                         R"("tools":[{"type":"function","function":{"name":"f"}}]}})")
                                  .rules;
  EXPECT_TRUE(allowed.tools.size() == 1 && allowed.tools[0].name == "f");
  EXPECT_TRUE(allowed.tool_choice == ToolChoice::kAuto && allowed.parallel_calls);
}

TEST(Tools, WhatCannotBeCalledIsRefusedByName) {
  EXPECT_THAT([] { chat(R"("tool_choice":"required")"); }, fails_with("tool_choice", "without a tool"));
  EXPECT_THAT([] { with_tools(R"("tool_choice":{"function":{"name":"h"}})"); }, fails_with("function.name", "\"h\""));
  EXPECT_THAT([] { chat(R"("tools":[{"function":{"name":"a\"b"}}])"); }, fails_with("tools[0].function.name"));
  EXPECT_THAT([] { chat(R"("tools":[{"function":{"name":"f","parameters":[]}}])"); }, fails_with("parameters"));
  EXPECT_THAT([] { chat(R"("tools":)" + list_of(R"({"function":{"name":"f"}})", 2)); },
              fails_with("tools[1].function.name", "no other tool"));
  EXPECT_THAT([] { chat(R"("tools":)" + list_of("{}", kMaxTools + 1)); }, fails_with("tools", "at most 1024"));
}

TEST(ResponsesRequest, ItemsOfOneTurnMakeOneMessageAndNamespacesPartOfTheName) {
  const Request request = read(kOpenAiResponses, R"({"input":[
      {"role":"user","content":"a"}, {"type":"message","role":"user","content":[{"type":"input_text","text":"b"}]},
      {"type":"reasoning","summary":[{"type":"summary_text","text":"hm"}],"encrypted_content":"x"},
      {"type":"function_call","call_id":"c","namespace":"sky","name":"f","arguments":"{}"},
      {"type":"function_call_output","call_id":"c","output":"ok"}]})");
  EXPECT_EQ(variables(request)["messages"].dump(),
            R"([{"role":"user","content":"a\n\nb"},{"role":"assistant","content":"","reasoning_content":"hm",)"
            R"("tool_calls":[{"id":"c","type":"function","function":{"name":"sky__f","arguments":{}}}]},)"
            R"({"role":"tool","content":"ok","tool_call_id":"c"}])");
}

TEST(MessagesRequest, ResultsComeBeforeTheUsersTextAndThinkingIsOffUnlessAskedFor) {
  const Request request = read(kAnthropicMessages, R"({"system":"x-anthropic-billing-header: 1\nHi","messages":[
      {"role":"user","content":[{"type":"text","text":"a"},{"type":"tool_result","tool_use_id":"c"}]}]})");
  EXPECT_EQ(variables(request)["messages"].dump(),
            R"([{"role":"system","content":"Hi"},{"role":"tool","content":"","tool_call_id":"c"},)"
            R"({"role":"user","content":"a"}])");
  EXPECT_EQ(variables(request)["enable_thinking"], false);
}

TEST(MessagesRequest, APrefilledAnswerAndAHostedToolAreRefused) {
  EXPECT_THAT([] { read(kAnthropicMessages, R"({"messages":[{"role":"assistant","content":"{"}]})"); },
              fails_with("messages[0].role", "end with a user's"));
  EXPECT_THAT([] { read(kAnthropicMessages, R"({"tools":[{"type":"web_search_20250305","name":"s"}]})"); },
              fails_with("tools[0].type", "web_search_20250305"));
}

TEST(CompletionRequest, TakesAStringStringsIdsOrListsOfIds) {
  using Ids = std::vector<TokenId>;
  EXPECT_EQ(std::get<RawText>(completion(R"("prompt":"a")").prompts.at(0)).text, "a");
  EXPECT_EQ(std::get<RawText>(completion(R"("prompt":["a","b"])").prompts.at(1)).text, "b");
  EXPECT_EQ(std::get<Ids>(completion(R"("prompt":[1,2])").prompts.at(0)), (Ids{1, 2}));
  EXPECT_EQ(std::get<Ids>(completion(R"("prompt":[[1],[2,3]])").prompts.at(1)), (Ids{2, 3}));
  EXPECT_THAT([] { completion(R"("prompt":[1,-2])"); }, fails_with("prompt[1]", "-2"));
  EXPECT_THAT([] { completion(R"("prompt":[4294967297])"); }, fails_with("prompt[0]", "4294967297"));
  EXPECT_THAT([] { completion(R"("prompt":7)"); }, fails_with("prompt", "7"));
}

}  // namespace
}  // namespace pagoda
