// Reads a tool call that is one JSON object, as it is written, and however wrong its JSON may be.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/reply.h"

namespace pagoda::reply {

constexpr bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

// Adds to the last piece, if that is of the same kind.
void add_text(std::vector<Piece>& pieces, Piece::Kind kind, std::string_view text);

// Follows only the strings and brackets of JSON text.
struct JsonNesting {
  void read(char c);

  int depth = 0;
  bool in_string = false;
  bool escaped = false;
};

// Arguments that come after the name are passed on at once, and others when the object ends.
class CallObject {
 public:
  enum class Outcome { kOpen, kCall, kNoCall };

  // With `known_names`, the object may as well be content: it is a call only if it has one of them, and no odd key.
  explicit CallObject(const std::vector<std::string>* known_names = nullptr) : known_names_(known_names) {}

  // From its opening brace on.
  Outcome read(char c, std::vector<Piece>& pieces);

  // For one that is not closed.
  Outcome end(std::vector<Piece>& pieces);

  const std::string& text() const { return text_; }  // all that it has read, if that is no call
  bool may_be_content() const { return known_names_ != nullptr; }
  bool in_string() const { return nesting_.in_string; }

 private:
  bool is_in_arguments() const { return key_ == "arguments" || key_ == "parameters"; }
  bool is_ruled_out() const;
  void end_member();
  void announce(std::vector<Piece>& pieces);

  const std::vector<std::string>* known_names_;
  JsonNesting nesting_;
  std::string text_;
  std::string key_;
  std::string member_;  // the key or the value that is being read
  std::string name_;
  std::string arguments_;
  bool announced_ = false;
  bool passing_on_ = false;
};

}  // namespace pagoda::reply
