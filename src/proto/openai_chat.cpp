// The dialect of /v1/chat/completions.
#include "proto/conversation.h"
#include "proto/json_text.h"
#include "proto/limits.h"
#include "proto/openai_writer.h"
#include "proto/options.h"
#include "proto/tools.h"

namespace pagoda {
namespace {

using Kind = Piece::Kind;

constexpr Unsupported kUnsupported[] = {{"echo", "[false]", "use /v1/completions"}};

void read_message(const Field& field, ConversationBuilder& conversation) {
  if (field["function_call"]) field["function_call"].unsupported("replay it in `tool_calls`");
  const std::string_view role = read_role(field["role"], /*allows_tool=*/true);
  const bool is_assistant = role == "assistant";
  Json& message = conversation.add(role, is_assistant && !field["content"] ? "" : read_content(field["content"]));
  if (field["reasoning"]) message["reasoning_content"] = field["reasoning"].text();
  for (const char* key : {"reasoning_content", "name", "tool_call_id"}) {
    if (field[key]) message[key] = field[key].text();
  }
  for (const Field& call : field["tool_calls"].items()) {
    if (!is_assistant) field["role"].must_be("assistant in a message with `tool_calls`");
    call["type"].one_of({"function"});
    conversation.add_call(call["id"], call["function"]["name"].text(), call["function"]["arguments"]);
  }
}

// This is the form that templates print, so they get it as it was sent, with the keys in the client's order.
ToolList read_tools(const Field& body) {
  ToolList tools;
  for (const Field& tool : body["tools"].items(kMaxTools)) {
    tool["type"].one_of({"function"});
    Json& description = tools.add(tool["function"], "parameters");
    Json::object_t members;
    for (const auto& [key, value] : tool["function"].members()) {
      if (value) members.emplace_back(key, value.json());
    }
    description["function"] = std::move(members);
  }
  tools.read_openai_choice(body);
  return tools;
}

std::optional<int> read_top_logprobs(const Field& body) {
  const int top = body["top_logprobs"].integer(0, kMaxTopLogprobs).value_or(0);
  if (body["logprobs"].flag_or(false)) return top;
  if (top > 0) body["logprobs"].must_be("true when `top_logprobs` is given");
  return std::nullopt;
}

Request read_request(const Field& body) {
  Request request = read_options(body, {.most_choices = kMaxChoicesPerPrompt});
  refuse_unsupported(body, kUnsupported);
  request.sampling.top_logprobs = read_top_logprobs(body);

  ToolList tools = read_tools(body);
  request.rules = tools.take_rules();
  request.rules.schema = read_answer_schema(body["response_format"]);

  ConversationBuilder conversation;
  for (const Field& message : body["messages"].items(kMaxMessages)) read_message(message, conversation);
  conversation.set_effort(body["reasoning_effort"]);
  request.prompts.emplace_back(conversation.finish(body, body["messages"], tools.take_descriptions()));
  return request;
}

struct Call {
  std::string_view name;  // empty where an earlier chunk began the call
  std::string arguments;
};

std::vector<Call> calls_in(const Delta& delta) {
  std::vector<Call> calls;
  for (const Piece& piece : delta.pieces) {
    if (piece.kind == Kind::kCall) calls.push_back({piece.text});
    if (piece.kind == Kind::kArguments) (calls.empty() ? calls.emplace_back() : calls.back()).arguments += piece.text;
  }
  return calls;
}

class ChatWriter final : public OpenAiWriter {
 public:
  explicit ChatWriter(const Request& request)
      : OpenAiWriter(request, "chatcmpl", request.stream ? "chat.completion.chunk" : "chat.completion"),
        streams_(request.stream),
        choices_(request.choice_count()) {}

  // Clients expect a chunk to hold one thing: reasoning, content, or one call.
  void append_event(std::string& out, const Delta& delta, const Usage& usage) override {
    Delta chunk{.choice = delta.choice, .scores = delta.scores};
    for (const Piece& piece : delta.pieces) {
      if (!chunk.pieces.empty() && piece.kind != Kind::kArguments &&
          (piece.kind == Kind::kCall || piece.kind != chunk.pieces.back().kind)) {
        OpenAiWriter::append_event(out, std::exchange(chunk, {.choice = delta.choice}), usage);
      }
      chunk.pieces.push_back(piece);
    }
    chunk.finish = delta.finish;
    OpenAiWriter::append_event(out, chunk, usage);
  }

 private:
  struct Choice {
    bool has_begun = false;
    int calls = 0;
  };

  void append_text(std::string& out, const Delta& delta) override {
    Choice& choice = choices_[delta.choice];
    const std::string content = delta.text_of(Kind::kContent);
    const std::string reasoning = delta.text_of(Kind::kReasoning);
    const std::vector<Call> calls = calls_in(delta);

    out += streams_ ? R"("delta":{)" : R"("message":{)";
    if (!std::exchange(choice.has_begun, true)) out += R"("role":"assistant",)";
    const bool holds_another_thing = !calls.empty() || (streams_ && !reasoning.empty());
    out.append(R"("content":)").append(holds_another_thing ? string_or_null(content) : json_string(content));
    if (!streams_) out += R"(,"refusal":null)";
    if (!reasoning.empty()) append(out, R"(,"reasoning":{0},"reasoning_content":{0})", json_string(reasoning));
    if (!calls.empty()) {
      out += R"(,"tool_calls":)";
      append_array(out, calls, [&](const Call& call) { append_call(out, call, choice); });
    }
    out += '}';
  }

  void append_call(std::string& out, const Call& call, Choice& choice) const {
    const bool begins = !call.name.empty();
    if (begins) ++choice.calls;
    out += '{';
    if (streams_) append(out, R"("index":{},)", choice.calls - 1);
    if (begins) append(out, R"("id":"{}","type":"function",)", random_call_id());
    out += R"("function":{)";
    if (begins) append(out, R"("name":{},)", json_string(call.name));
    append(out, R"("arguments":{}}}}})", json_string(call.arguments));
  }

  std::string_view finish_reason(const Delta& delta) const override {
    const bool has_called = choices_[delta.choice].calls > 0 && delta.finish == FinishReason::kStop;
    return has_called ? "tool_calls" : name_of(*delta.finish);
  }

  void append_logprobs(std::string& out, const Delta& delta) override {
    out += R"({"content":)";
    append_array(out, delta.scores, [&](const TokenScores& scores) {
      open_token(out, scores.chosen);
      out += R"(,"top_logprobs":)";
      append_array(out, scores.top, [&](const ScoredToken& token) {
        open_token(out, token);
        out += '}';
      });
      out += '}';
    });
    out += R"(,"refusal":null})";
  }

  static void open_token(std::string& out, const ScoredToken& token) {
    append(out, R"({{"token":{},"logprob":{},"bytes":)", token_json(token.bytes), finite(token.logprob));
    append_array(out, token.bytes, [&](unsigned char byte) { out += std::to_string(byte); });
  }

  bool streams_;
  std::vector<Choice> choices_;
};

std::unique_ptr<ReplyWriter> make_writer(const Request& request, const Field& /*body*/) {
  return std::make_unique<ChatWriter>(request);
}

}  // namespace

const Dialect kOpenAiChat{read_request, make_writer};

}  // namespace pagoda
