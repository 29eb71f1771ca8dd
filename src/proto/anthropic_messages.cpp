// The dialect of Anthropic's /v1/messages.
#include <fmt/format.h>

#include <algorithm>

#include "proto/block_writer.h"
#include "proto/conversation.h"
#include "proto/json_body.h"
#include "proto/json_text.h"
#include "proto/limits.h"
#include "proto/options.h"
#include "proto/tools.h"

namespace pagoda {
namespace {

using Kind = Piece::Kind;

constexpr Unsupported kUnsupported[] = {{"container"}, {"mcp_servers", "[[]]"}};

// Claude Code opens its system prompt with a line that differs in every call, after which nothing would be in the
// cache.
std::string_view without_billing_header(std::string_view text) {
  if (!text.starts_with("x-anthropic-billing-header")) return text;
  return text.substr(std::min(text.find('\n'), text.size() - 1) + 1);
}

std::string read_system(const Field& field) {
  if (!field.is_list()) return std::string(without_billing_header(field.text_or("")));
  std::string system;
  for (const Field& block : field.items()) system += without_billing_header(read_text_part(block));
  return system;
}

// A user's results come before their text, as templates need them right after the calls.
void read_message(const Field& message, ConversationBuilder& conversation) {
  const std::string_view role = read_role(message["role"], /*allows_tool=*/false);
  const Field content = message["content"];
  if (!content.is_list()) return conversation.add_text(role, content.text());

  std::string text;
  bool has_results = false;
  for (const Field& block : content.items(kMaxMessages)) {
    const std::string_view type = role == "assistant"
                                      ? block["type"].one_of({"text", "tool_use", "thinking", "redacted_thinking"})
                                      : block["type"].one_of({"text", "tool_result"});
    if (type == "text") text += block["text"].text();
    if (type == "thinking") conversation.add_reasoning(block["thinking"].text());
    if (type == "tool_use") conversation.add_call(block["id"], block["name"].text(), block["input"]);
    if (type == "tool_result") conversation.add_result(block["tool_use_id"], block["content"]);
    has_results = has_results || type == "tool_result";
  }
  if (!has_results || !text.empty()) conversation.add_text(role, text);
}

ToolList read_tools(const Field& body) {
  ToolList tools;
  for (const Field& tool : body["tools"].items(kMaxTools)) {
    tool["type"].one_of({"custom"});
    tools.add(tool, "input_schema");
  }
  const Field choice = body["tool_choice"];
  tools.allow_parallel_calls(!choice["disable_parallel_tool_use"].flag_or(false));
  const std::string_view type = choice["type"].one_of({"auto", "none", "any", "tool"});
  if (type == "none") tools.choose(ToolChoice::kNone, choice["type"]);
  if (type == "any") tools.choose(ToolChoice::kRequired, choice["type"]);
  if (type == "tool") tools.require(choice["name"]);
  return tools;
}

// `max_tokens` is mandatory here, so clients send a large one whatever the context.
Request read_request(const Field& body) {
  Request request = read_options(body, {.max_tokens = "max_tokens", .stop = "stop_sequences", .least_tokens = 0});
  refuse_unsupported(body, kUnsupported);
  request.context_may_cut = true;

  ToolList tools = read_tools(body);
  request.rules = tools.take_rules();
  const Field output = body["output_config"];
  request.rules.schema = read_answer_schema(output["format"] ? output["format"] : body["output_format"]);

  ConversationBuilder conversation;
  if (const std::string system = read_system(body["system"]); !system.empty()) conversation.add_text("system", system);
  const std::vector<Field> messages = body["messages"].items(kMaxMessages);
  if (messages.empty()) body["messages"].must_be("a list of at least one message");
  for (const Field& message : messages) read_message(message, conversation);
  if (const Field role = messages.back()["role"]; role.text() == "assistant") {
    role.unsupported("an answer cannot be begun for the model, so end with a user's message");
  }
  conversation.set_thinking(body["thinking"]["type"].text_or("disabled") != "disabled");
  conversation.set_effort(output["effort"]);
  request.prompts.emplace_back(conversation.finish(body, body["messages"], tools.take_descriptions()));
  return request;
}

// Here a call's input is an object, so one that was cut short or is no object cannot be shown.
std::string input_json(const std::string& arguments) {
  try {
    return parse_json_body(arguments).is_object() ? arguments : "{}";
  } catch (const ApiError&) {
    return "{}";
  }
}

// Input tokens are those that were not in the cache.
std::string usage_json(const Usage& usage) {
  return fmt::format(
      R"({{"input_tokens":{},"cache_creation_input_tokens":0,"cache_read_input_tokens":{},"output_tokens":{}}})",
      usage.prompt_tokens - usage.cached_tokens, usage.cached_tokens, usage.completion_tokens);
}

class MessageWriter final : public BlockWriter {
 public:
  explicit MessageWriter(const Request& request)
      : opening_(fmt::format(R"({{"id":"msg_{}","type":"message","role":"assistant","model":{},"content":)",
                             random_id(24), json_string(request.model))),
        max_tokens_(request.max_tokens) {}

  void append_error(std::string& out, const ApiError& error) override { out += error.anthropic_event(); }

 private:
  std::string document(const Usage& usage) const override {
    std::string out = opening_;
    append_array(out, answer().blocks, [&](const Block& block) { out += block_json(block); });
    append(out, R"(,{},"usage":{}}})", stop_members(usage), usage_json(usage));
    return out;
  }

  void append_start(std::string& out, const Usage& usage) override {
    append_named_event(out, "message_start", R"(,"message":)" + document(usage));
  }

  void append_open(std::string& out, const Block& block) override {
    append_named_event(out, "content_block_start",
                       fmt::format(R"(,"index":{},"content_block":{})", last_index(), block_json(block)));
  }

  void append_text(std::string& out, const Block& block, std::string_view text) override {
    const std::string_view opening = block.kind == Kind::kCall        ? R"("input_json_delta","partial_json")"
                                     : block.kind == Kind::kReasoning ? R"("thinking_delta","thinking")"
                                                                      : R"("text_delta","text")";
    append_named_event(
        out, "content_block_delta",
        fmt::format(R"(,"index":{},"delta":{{"type":{}:{}}})", last_index(), opening, json_string(text)));
  }

  void append_close(std::string& out, const Block& /*block*/) override {
    append_named_event(out, "content_block_stop", fmt::format(R"(,"index":{})", last_index()));
  }

  void append_stop(std::string& out, const Usage& usage) override {
    append_named_event(out, "message_delta",
                       fmt::format(R"(,"delta":{{{}}},"usage":{})", stop_members(usage), usage_json(usage)));
    append_named_event(out, "message_stop", "");
  }

  static std::string block_json(const Block& block) {
    if (block.kind == Kind::kCall) {
      return fmt::format(R"({{"type":"tool_use","id":"{}","name":{},"input":{}}})", block.call_id,
                         json_string(block.name), input_json(block.text));
    }
    if (block.kind == Kind::kReasoning) {
      return fmt::format(R"({{"type":"thinking","thinking":{},"signature":""}})", json_string(block.text));
    }
    return fmt::format(R"({{"type":"text","text":{}}})", json_string(block.text));
  }

  std::string stop_members(const Usage& usage) const {
    return fmt::format(R"("stop_reason":{},"stop_sequence":{})", string_or_null(stop_reason(usage)),
                       string_or_null(answer().stop_string));
  }

  std::string_view stop_reason(const Usage& usage) const {
    if (!answer().finish) return "";
    if (answer().finish == FinishReason::kLength) {
      return usage.completion_tokens == max_tokens_ ? "max_tokens" : "model_context_window_exceeded";
    }
    if (!answer().stop_string.empty()) return "stop_sequence";
    return std::ranges::count(answer().blocks, Kind::kCall, &Block::kind) > 0 ? "tool_use" : "end_turn";
  }

  std::string opening_;  // up to `"content":`
  std::optional<int> max_tokens_;
};

std::unique_ptr<ReplyWriter> make_writer(const Request& request, const Field& /*body*/) {
  return std::make_unique<MessageWriter>(request);
}

}  // namespace

const Dialect kAnthropicMessages{read_request, make_writer};

}  // namespace pagoda
