// Reads the tools that a request offers, and the schema that it wants its answer in.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>

#include "proto/field.h"
#include "proto/request.h"

namespace pagoda {

class ToolList {
 public:
  // `function` has `name`, and may have `description`, `strict` and a schema. Returns the tool as the template will
  // see it, until the next call.
  Json& add(const Field& function, std::string_view schema_key, std::string_view name_prefix = "");

  // OpenAI's `tool_choice` and `parallel_tool_calls`, as either of its dialects spells them.
  void read_openai_choice(const Field& body);

  // These refuse what the tools added so far cannot satisfy.
  void choose(ToolChoice choice, const Field& source);
  void require(const Field& name);

  void allow_parallel_calls(bool allowed) { rules_.parallel_calls = allowed; }

  // The template sees every tool, whatever the choice, so that a change of choice leaves the prompt in the cache.
  Json take_descriptions() { return std::move(descriptions_); }
  AnswerRules take_rules() { return std::move(rules_); }

 private:
  void keep_only(const std::vector<Field>& names);

  AnswerRules rules_;
  std::set<std::string> names_;
  Json descriptions_ = Json::array();
};

// From a `response_format`, or the like of another dialect. Null for plain text.
std::shared_ptr<const Json> read_answer_schema(const Field& format);

}  // namespace pagoda
