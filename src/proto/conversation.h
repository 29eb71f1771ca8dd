// Builds what a chat template sees, which is the same in every dialect.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "proto/field.h"
#include "proto/request.h"

namespace pagoda {

// Few templates know `developer`, and those that do treat `system` the same.
std::string_view read_role(const Field& field, bool allows_tool);

// A string, or parts that all hold text, joined with nothing between them.
std::string read_content(const Field& field);
const std::string& read_text_part(const Field& part);

// Templates ask whether a key is there, so what is absent is left out. Only `content` is always a string.
class ConversationBuilder {
 public:
  // Adds a message, to which the caller may add members until the next call.
  Json& add(std::string_view role, std::string content);

  // For dialects that send a turn in parts: each joins the last message if that has the same role, since many
  // templates insist that roles take turns.
  void add_text(std::string_view role, std::string_view text);
  void add_reasoning(std::string_view text);
  void add_call(const Field& id, std::string name, const Field& arguments);

  void add_result(const Field& call_id, const Field& content);

  void set_thinking(bool thinks) { variables_["enable_thinking"] = thinks; }
  void set_effort(const Field& effort);

  // Takes the template's own arguments from the body, which win over what was set. `source` holds the messages.
  Conversation finish(const Field& body, const Field& source, Json tools);

 private:
  Json& turn(std::string_view role);

  Json messages_ = Json::array();
  Json variables_ = Json::object();
};

}  // namespace pagoda
