// The dialect of /v1/completions.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "proto/json_text.h"
#include "proto/limits.h"
#include "proto/openai_options.h"
#include "proto/openai_writer.h"

namespace pagoda {
namespace {

Prompt read_prompt(const Field& field, bool add_bos) {
  if (field && field.json().is_string()) return RawText{field.text(), add_bos};
  if (field && field.json().is_array()) return field.token_ids();
  field.must_be("a string or a list of token ids");
}

bool is_batch(const Field& field) {
  return field && field.json().is_array() && !field.json().empty() && !field.json().front().is_number();
}

Request read_request(const Field& body) {
  Request request = read_openai_options(body);
  request.sampling.top_logprobs = body["logprobs"].integer(0, kMaxTopLogprobs);
  const bool add_bos = body["add_special_tokens"].flag_or(true);
  const Field field = body["prompt"];
  const size_t max_prompts = kMaxChoicesPerRequest / request.choices_per_prompt;
  for (const Field& prompt : is_batch(field) ? field.items(max_prompts) : std::vector{field}) {
    request.prompts.push_back(read_prompt(prompt, add_bos));
  }
  return request;
}

class CompletionWriter final : public OpenAiWriter {
 public:
  explicit CompletionWriter(const Request& request)
      : OpenAiWriter(request, "cmpl", "text_completion"), characters_(request.choice_count()) {}

 private:
  void append_text(std::string& out, const Delta& delta) override {
    out.append(R"("text":)").append(json_string(delta.text));
  }

  void append_logprobs(std::string& out, const Delta& delta) override {
    out += R"({"tokens":)";
    append_array(out, delta.scores, [&](const TokenScores& scores) { out += token_json(scores.chosen.bytes); });
    out += R"(,"token_logprobs":)";
    append_array(out, delta.scores,
                 [&](const TokenScores& scores) { append(out, "{}", finite(scores.chosen.logprob)); });
    out += R"(,"top_logprobs":)";
    append_array(out, delta.scores, [&](const TokenScores& scores) { append_top(out, scores); });
    out += R"(,"text_offset":)";
    append_array(out, delta.scores, [&](const TokenScores& scores) {
      out += std::to_string(characters_[delta.choice]);
      characters_[delta.choice] += std::ranges::count_if(scores.chosen.bytes, starts_character);
    });
    out += '}';
  }

  // An object keyed by token: the likeliest and the chosen one. Of tokens with the same bytes, the likelier stays.
  static void append_top(std::string& out, const TokenScores& scores) {
    std::vector<std::string_view> keys;
    const auto add = [&](const ScoredToken& token) {
      if (std::ranges::find(keys, token.bytes) != keys.end()) return;
      append(out, "{}{}:{}", keys.empty() ? '{' : ',', token_json(token.bytes), finite(token.logprob));
      keys.push_back(token.bytes);
    };
    std::ranges::for_each(scores.top, add);
    add(scores.chosen);
    out += '}';
  }

  static bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

  std::vector<int64_t> characters_;  // in each choice's tokens so far
};

std::unique_ptr<ReplyWriter> make_writer(const Request& request) { return std::make_unique<CompletionWriter>(request); }

}  // namespace

const Dialect kOpenAiCompletions{read_request, make_writer};

}  // namespace pagoda
