#include "text/reply/replay.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace pagoda::reply {
namespace {

constexpr size_t kShortIdSize = 9;

constexpr std::string_view kBeforeTools =
    "You can call the functions below. Each line describes one in JSON.\n<tools>\n";
constexpr std::string_view kAfterTools =
    "</tools>\n\nTo call a function, write its name and arguments in this form, once for each call:\n"
    "<tool_call>\n{\"name\": \"NAME\", \"arguments\": {\"PARAMETER\": VALUE}}\n</tool_call>";

bool has_items(const Json& object, const char* key) { return object.contains(key) && !object[key].empty(); }
std::string& content_of(Json& message) { return message["content"].get_ref<std::string&>(); }

void append_part(std::string& text, std::string_view gap, std::string_view part) {
  if (!text.empty() && !part.empty()) text += gap;
  text += part;
}

// With the spaces that Python puts, as models saw JSON in training.
std::string spaced_json(const Json& value) {
  if (!value.is_structured()) return value.dump();
  std::string members;
  for (const auto& item : value.items()) {
    append_part(members, ", ", (value.is_object() ? Json(item.key()).dump() + ": " : "") + spaced_json(item.value()));
  }
  return value.is_object() ? "{" + members + "}" : "[" + members + "]";
}

std::string arguments_text(const Json& arguments) {
  return arguments.is_string() ? arguments.get<std::string>() : spaced_json(arguments);
}

// The same id always gives the same, so that results find their calls and prompts their cached prefix.
void shorten_id(Json& id) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const std::string text = id.is_string() ? id.get<std::string>() : "";
  if (text.size() == kShortIdSize && text.find_first_not_of(kDigits) == std::string::npos) return;
  std::string digits;
  for (size_t hash = std::hash<std::string>()(text); digits.size() < kShortIdSize; hash /= kDigits.size()) {
    digits += kDigits[hash % kDigits.size()];
  }
  id = digits;
}

void adapt_calls(Json& message, const Habits& habits) {
  for (Json& call : message["tool_calls"]) {
    if (habits.calls->has_short_ids) shorten_id(call["id"]);
    Json& arguments = call["function"]["arguments"];
    if (habits.needs_text_arguments) arguments = arguments_text(arguments);
    if (habits.replays_calls) continue;
    append_part(content_of(message), "\n",
                "<tool_call>\n{\"name\": " + call["function"]["name"].dump() +
                    ", \"arguments\": " + arguments_text(arguments) + "}\n</tool_call>");
  }
  if (!habits.replays_calls) message.erase("tool_calls");
  if (habits.needs_reasoning_or_content && message.contains("reasoning_content")) {
    append_part(message["reasoning_content"].get_ref<std::string&>(), "\n", std::exchange(content_of(message), {}));
  }
}

// Each call gets a message of its own, with its result straight after it.
Json with_one_call_a_message(Json messages) {
  Json out = Json::array();
  for (size_t i = 0; i < messages.size();) {
    Json message = std::move(messages[i++]);
    if (!has_items(message, "tool_calls")) {
      out.push_back(std::move(message));
      continue;
    }
    std::multimap<std::string, Json> results;
    for (; i < messages.size() && messages[i]["role"] == "tool"; ++i) {
      const std::string id = messages[i].value("tool_call_id", "");
      results.emplace(id, std::move(messages[i]));
    }
    for (Json& call : std::exchange(message["tool_calls"], {})) {
      const auto result = results.lower_bound(call.value("id", ""));
      const bool is_answered = result != results.end() && result->first == call.value("id", "");
      message["tool_calls"].push_back(std::move(call));
      out.push_back(std::exchange(message, {{"role", "assistant"}, {"content", ""}}));
      if (is_answered) out.push_back(std::move(results.extract(result).mapped()));
    }
    for (auto& [id, result] : results) out.push_back(std::move(result));
  }
  return out;
}

// Agents let the user speak straight after a result. The answer between is not empty, which some templates refuse too.
Json with_answers_to_results(Json messages) {
  Json out = Json::array();
  for (Json& message : messages) {
    if (message["role"] == "user" && !out.empty() && out.back()["role"] == "tool") {
      out.push_back({{"role", "assistant"}, {"content", "OK."}});
    }
    out.push_back(std::move(message));
  }
  return out;
}

// Results become the user's words. They share a turn with their neighbours, as some templates insist on taking turns.
Json with_results_from_user(Json messages) {
  Json out = Json::array();
  bool follows_result = false;
  for (Json& message : messages) {
    const bool is_result = message["role"] == "tool";
    if (is_result) {
      message = {{"role", "user"}, {"content", "<tool_response>\n" + content_of(message) + "\n</tool_response>"}};
    }
    if (follows_result && message["role"] == "user") {
      append_part(content_of(out.back()), "\n", content_of(message));
    } else {
      out.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  return out;
}

void describe_tools(const Json& tools, Json& messages, const Habits& habits) {
  std::string text(kBeforeTools);
  for (const Json& tool : tools) text += spaced_json(tool) + "\n";
  text += kAfterTools;
  if (messages[0]["role"] == "system") {
    append_part(content_of(messages[0]), "\n\n", text);
  } else if (habits.takes_system_message) {
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", text}});
  } else {
    content_of(messages[0]).insert(0, text + "\n\n");
  }
}

void adapt_tools(Json& variables, const Habits& habits) {
  Json tools = std::move(variables["tools"]);
  variables.erase("tools");
  if (!habits.lists_tools) return describe_tools(tools, variables["messages"], habits);
  for (Json& tool : tools) {
    if (!habits.needs_whole_tools || !tool.contains("function") || !tool["function"].is_object()) continue;
    Json& function = tool["function"];
    if (function["description"].is_null()) function["description"] = "";
    if (function["parameters"].is_null()) function["parameters"] = {{"type", "object"}, {"properties", Json::object()}};
  }
  variables[habits.tools_variable] = std::move(tools);
}

}  // namespace

bool involves_tools(const Json& variables) {
  const Json& messages = variables["messages"];
  return has_items(variables, "tools") || std::any_of(messages.begin(), messages.end(), [](const Json& message) {
           return message["role"] == "tool" || has_items(message, "tool_calls");
         });
}

void adapt_to_template(Json& variables, const Habits& habits) {
  Json& messages = variables["messages"];
  if (habits.needs_one_call_a_message) messages = with_one_call_a_message(std::move(messages));
  for (Json& message : messages) {
    if (has_items(message, "tool_calls")) adapt_calls(message, habits);
    if (habits.calls->has_short_ids && message["role"] == "tool") shorten_id(message["tool_call_id"]);
  }
  if (habits.needs_answer_to_results) messages = with_answers_to_results(std::move(messages));
  if (!habits.lists_tools) messages = with_results_from_user(std::move(messages));
  if (has_items(variables, "tools")) adapt_tools(variables, habits);
}

}  // namespace pagoda::reply
