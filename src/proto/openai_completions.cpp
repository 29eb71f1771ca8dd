// The dialect of /v1/completions.
#include <algorithm>

#include "proto/json_text.h"
#include "proto/limits.h"
#include "proto/openai_writer.h"
#include "proto/options.h"
#include "proto/tools.h"

namespace pagoda {
namespace {

constexpr Unsupported kUnsupported[] = {
    {"tools", "[[]]", "use /v1/chat/completions"},
    {"tool_choice", R"(["none", "auto"])", "use /v1/chat/completions"},
};

Request read_request(const Field& body) {
  Request request = read_options(body, {.least_tokens = 0, .most_choices = kMaxChoicesPerPrompt});
  refuse_unsupported(body, kUnsupported);
  request.echo = body["echo"].flag_or(false);
  request.sampling.top_logprobs = body["logprobs"].integer(0, kMaxTopLogprobs);
  request.rules.schema = read_answer_schema(body["response_format"]);
  request.prompts = read_raw_prompts(body, "prompt", kMaxChoicesPerRequest / request.choices_per_prompt);
  return request;
}

class CompletionWriter final : public OpenAiWriter {
 public:
  explicit CompletionWriter(const Request& request)
      : OpenAiWriter(request, "cmpl", "text_completion"), characters_(request.choice_count()) {}

 private:
  void append_text(std::string& out, const Delta& delta) override {
    out.append(R"("text":)").append(json_string(delta.text_of(Piece::Kind::kContent)));
  }

  void append_logprobs(std::string& out, const Delta& delta) override {
    out += R"({"tokens":)";
    append_array(out, delta.scores, [&](const TokenScores& scores) { out += token_json(scores.chosen.bytes); });
    out += R"(,"token_logprobs":)";
    append_array(out, delta.scores, [&](const TokenScores& scores) {
      out += scores.is_scored ? fmt::format("{}", finite(scores.chosen.logprob)) : "null";
    });
    out += R"(,"top_logprobs":)";
    append_array(out, delta.scores, [&](const TokenScores& scores) {
      if (scores.is_scored) {
        append_top(out, scores);
      } else {
        out += "null";
      }
    });
    out += R"(,"text_offset":)";
    append_array(out, delta.scores, [&](const TokenScores& scores) {
      out += std::to_string(characters_[delta.choice]);
      characters_[delta.choice] += scores.characters;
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

  std::vector<int64_t> characters_;  // in each choice's tokens so far
};

std::unique_ptr<ReplyWriter> make_writer(const Request& request, const Field& /*body*/) {
  return std::make_unique<CompletionWriter>(request);
}

}  // namespace

const Dialect kOpenAiCompletions{read_request, make_writer};

}  // namespace pagoda
