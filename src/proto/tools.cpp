#include "proto/tools.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "proto/limits.h"

namespace pagoda {
namespace {

// A name stands bare in some formats' markup, and in JSON without escapes in the others.
bool is_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-.:/").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return name.size() <= kMaxToolNameBytes && std::ranges::all_of(name, is_plain);
}

std::shared_ptr<const Json> read_schema(const Field& field, std::string_view fallback) {
  if (field && !field.json().is_object()) field.must_be("a JSON schema, as an object");
  return std::make_shared<const Json>(field ? field.json() : Json::parse(fallback));
}

// Chat nests an object's members under the name of its type, where the other dialects do not.
Field inside(const Field& field, std::string_view type) { return field[type] ? field[type] : field; }

Field function_name(const Field& tool) {
  tool["type"].one_of({"function"});
  return inside(tool, "function")["name"];
}

}  // namespace

Json& ToolList::add(const Field& function, std::string_view schema_key, std::string_view name_prefix) {
  const Field field = function["name"];
  const std::string name = std::string(name_prefix) + field.text();
  if (field.text().empty() || !is_name(name)) {
    field.must_be(fmt::format("1 to {} letters, digits or any of _-.:/", kMaxToolNameBytes));
  }
  if (!names_.insert(name).second) field.must_be("a name that no other tool has");
  if (names_.size() > kMaxTools) field.unsupported(fmt::format("a request has at most {} tools", kMaxTools));

  const Field schema = function[schema_key];
  rules_.tools.push_back({name,
                          read_schema(schema, R"({"type":"object","properties":{},"additionalProperties":false})"),
                          function["strict"].flag_or(false)});

  Json& description = descriptions_.emplace_back();
  description["type"] = "function";
  description["function"]["name"] = name;
  if (function["description"]) description["function"]["description"] = function["description"].text();
  if (schema) description["function"]["parameters"] = schema.json();
  return description;
}

void ToolList::read_openai_choice(const Field& body) {
  allow_parallel_calls(body["parallel_tool_calls"].flag_or(true));
  const auto read_mode = [this](const Field& field) {
    const std::string_view mode = field.one_of({"auto", "none", "required"});
    if (mode != "auto") choose(mode == "none" ? ToolChoice::kNone : ToolChoice::kRequired, field);
  };
  const Field choice = body["tool_choice"];
  if (!choice || choice.is_text()) return read_mode(choice);
  if (choice["type"].one_of({"function", "allowed_tools"}) == "function") return require(function_name(choice));

  const Field allowed = inside(choice, "allowed_tools");
  std::vector<Field> names;
  for (const Field& tool : allowed["tools"].items(kMaxTools)) names.push_back(function_name(tool));
  keep_only(names);
  read_mode(allowed["mode"]);
}

void ToolList::choose(ToolChoice choice, const Field& source) {
  if (choice == ToolChoice::kRequired && rules_.tools.empty()) source.must_be("auto or none without a tool to call");
  rules_.tool_choice = choice;
}

void ToolList::require(const Field& name) {
  keep_only({name});
  choose(ToolChoice::kRequired, name);
  allow_parallel_calls(false);
}

void ToolList::keep_only(const std::vector<Field>& names) {
  std::set<std::string_view> kept;
  for (const Field& name : names) {
    if (!names_.contains(name.text())) name.must_be("the name of a function in `tools`");
    kept.insert(name.text());
  }
  std::erase_if(rules_.tools, [&](const Tool& tool) { return !kept.contains(tool.name); });
}

std::shared_ptr<const Json> read_answer_schema(const Field& format) {
  if (format["type"].one_of({"text", "json_object", "json_schema"}) == "text") return nullptr;
  return read_schema(inside(format, "json_schema")["schema"], R"({"type":"object"})");
}

}  // namespace pagoda
