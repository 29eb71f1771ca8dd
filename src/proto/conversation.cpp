#include "proto/conversation.h"

#include "proto/api_error.h"
#include "proto/json_body.h"

namespace pagoda {
namespace {

// Templates want an object where OpenAI has a string. A model may once have written one that does not parse, and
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

void add_paragraph(Json& place, std::string_view paragraph) {
  if (paragraph.empty()) return;
  if (place.is_null()) place = "";
  auto& text = place.get_ref<std::string&>();
  text.append(text.empty() ? "" : "\n\n").append(paragraph);
}

}  // namespace

std::string_view read_role(const Field& field, bool allows_tool) {
  const std::string& role = field.text();
  if (role == "developer") return "system";
  if (role == "system" || role == "user" || role == "assistant" || (allows_tool && role == "tool")) return role;
  field.must_be(allows_tool ? "system, developer, user, assistant or tool" : "system, developer, user or assistant");
}

const std::string& read_text_part(const Field& part) {
  const std::string type = part["type"].text_or("text");
  if (type == "refusal") return part[type].text();
  for (const char* known : {"text", "input_text", "output_text", "reasoning_text", "summary_text"}) {
    if (type == known) return part["text"].text();
  }
  part["type"].unsupported("send text parts only");
}

std::string read_content(const Field& field) {
  if (!field.is_list()) return field.text();
  std::string content;
  for (const Field& part : field.items()) content += read_text_part(part);
  return content;
}

Json& ConversationBuilder::add(std::string_view role, std::string content) {
  Json& message = messages_.emplace_back();
  message["role"] = role;
  message["content"] = std::move(content);
  return message;
}

Json& ConversationBuilder::turn(std::string_view role) {
  const bool continues = !messages_.empty() && messages_.back()["role"].get_ref<const std::string&>() == role;
  return continues ? messages_.back() : add(role, "");
}

void ConversationBuilder::add_text(std::string_view role, std::string_view text) {
  add_paragraph(turn(role)["content"], text);
}

void ConversationBuilder::add_reasoning(std::string_view text) {
  if (!text.empty()) add_paragraph(turn("assistant")["reasoning_content"], text);
}

void ConversationBuilder::add_call(const Field& id, std::string name, const Field& arguments) {
  Json& call = turn("assistant")["tool_calls"].emplace_back();
  if (id) call["id"] = id.text();
  call["type"] = "function";
  call["function"]["name"] = std::move(name);
  call["function"]["arguments"] = read_arguments(arguments);
}

void ConversationBuilder::add_result(const Field& call_id, const Field& content) {
  add("tool", content ? read_content(content) : "")["tool_call_id"] = call_id.text();
}

void ConversationBuilder::set_effort(const Field& effort) {
  if (!effort) return;
  variables_["reasoning_effort"] = effort.text();
  if (effort.text() == "none") set_thinking(false);
}

Conversation ConversationBuilder::finish(const Field& body, const Field& source, Json tools) {
  if (messages_.empty()) source.must_be("a list of at least one message");
  variables_["add_generation_prompt"] = body["add_generation_prompt"].flag_or(true);
  for (const auto& [name, value] : body["chat_template_kwargs"].members()) {
    if (name == "messages" || name == "tools") value.unsupported("send them in the request's own field");
    if (value) variables_[std::string(name)] = value.json();
  }
  // An object copies its values as it grows, so the large ones go in once it has all its keys.
  variables_["messages"] = nullptr;
  if (!tools.empty()) variables_["tools"] = std::move(tools);
  variables_["messages"] = std::move(messages_);
  return {std::make_shared<const Json>(std::move(variables_))};
}

}  // namespace pagoda
