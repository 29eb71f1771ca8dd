// The dialect of /v1/chat/completions.
#include <nlohmann/json.hpp>

#include "proto/api_error.h"
#include "proto/json_body.h"
#include "proto/json_text.h"
#include "proto/limits.h"
#include "proto/openai_options.h"
#include "proto/openai_writer.h"

namespace pagoda {
namespace {

// Few templates know `developer`, and those that do treat `system` the same.
std::string read_role(const Field& field) {
  const std::string& role = field.text();
  if (role == "developer") return "system";
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    field.must_be("system, developer, user, assistant or tool");
  }
  return role;
}

std::string read_content(const Field& field) {
  if (!field || !field.json().is_array()) return field.text();
  std::string content;
  for (const Field& part : field.items()) {
    const std::string type = part["type"].text_or("text");
    if (type != "text" && type != "refusal") part["type"].unsupported("send text parts only");
    content += part[type].text();
  }
  return content;
}

// Templates want an object where the API has a string. A model may once have written one that does not parse, and
// refusing it would end that conversation for good, so it stays a string.
Json read_arguments(const Field& field) {
  if (field && field.json().is_object()) return field.json();
  std::string text = field.text_or("");
  if (text.empty()) return Json::object();
  try {
    return parse_json_body(text);
  } catch (const ApiError&) {
    return text;
  }
}

Json read_tool_call(const Field& field) {
  if (field["type"].text_or("function") != "function") field["type"].unsupported("replay function calls only");
  Json call = Json::object();
  if (field["id"]) call["id"] = field["id"].text();
  call["type"] = "function";
  call["function"]["name"] = field["function"]["name"].text();
  call["function"]["arguments"] = read_arguments(field["function"]["arguments"]);
  return call;
}

// Templates ask whether a key is there, so what is null or empty is left out. Only `content` is always a string.
Json read_message(const Field& field) {
  if (field["function_call"]) field["function_call"].unsupported("replay it in `tool_calls`");
  const std::string role = read_role(field["role"]);
  Json message = Json::object();
  message["role"] = role;
  message["content"] = role == "assistant" && !field["content"] ? "" : read_content(field["content"]);
  if (field["reasoning"]) message["reasoning_content"] = field["reasoning"].text();
  for (const char* key : {"reasoning_content", "name", "tool_call_id"}) {
    if (field[key]) message[key] = field[key].text();
  }
  for (const Field& call : field["tool_calls"].items()) message["tool_calls"].push_back(read_tool_call(call));
  return message;
}

Conversation read_conversation(const Field& body) {
  Json variables = Json::object();
  variables["add_generation_prompt"] = body["add_generation_prompt"].flag_or(true);
  if (body["reasoning_effort"]) variables["reasoning_effort"] = body["reasoning_effort"].text();
  for (const auto& [name, value] : body["chat_template_kwargs"].members()) {
    if (name == "messages") value.unsupported("send the messages in `messages`");
    if (value) variables[std::string(name)] = value.json();
  }
  Json& messages = variables["messages"];
  for (const Field& message : body["messages"].items(kMaxMessages)) messages.push_back(read_message(message));
  if (messages.empty()) body["messages"].must_be("a list of at least one message");
  return {std::make_shared<const Json>(std::move(variables))};
}

std::optional<int> read_top_logprobs(const Field& body) {
  const int top = body["top_logprobs"].integer(0, kMaxTopLogprobs).value_or(0);
  if (body["logprobs"].flag_or(false)) return top;
  if (top > 0) body["logprobs"].must_be("true when `top_logprobs` is given");
  return std::nullopt;
}

Request read_request(const Field& body) {
  Request request = read_openai_options(body);
  request.sampling.top_logprobs = read_top_logprobs(body);
  request.prompts.emplace_back(read_conversation(body));
  return request;
}

class ChatWriter final : public OpenAiWriter {
 public:
  explicit ChatWriter(const Request& request)
      : OpenAiWriter(request, "chatcmpl", request.stream ? "chat.completion.chunk" : "chat.completion"),
        member_(request.stream ? R"("delta":{)" : R"("message":{)"),
        has_begun_(request.choice_count()) {}

 private:
  void append_text(std::string& out, const Delta& delta) override {
    out += member_;
    if (!has_begun_[delta.choice]) out += R"("role":"assistant",)";
    has_begun_[delta.choice] = true;
    out.append(R"("content":)").append(json_string(delta.text)) += '}';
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
    out += '}';
  }

  static void open_token(std::string& out, const ScoredToken& token) {
    append(out, R"({{"token":{},"logprob":{},"bytes":)", token_json(token.bytes), finite(token.logprob));
    append_array(out, token.bytes, [&](unsigned char byte) { out += std::to_string(byte); });
  }

  std::string_view member_;
  std::vector<bool> has_begun_;
};

std::unique_ptr<ReplyWriter> make_writer(const Request& request) { return std::make_unique<ChatWriter>(request); }

}  // namespace

const Dialect kOpenAiChat{read_request, make_writer};

}  // namespace pagoda
