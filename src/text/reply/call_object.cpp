#include "text/reply/call_object.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace pagoda::reply {
namespace {

std::string trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return std::string(text);
}

// What a JSON string says, if the text is one.
std::optional<std::string> unquoted(const std::string& text) {
  const Json value = text.starts_with('"') ? Json::parse(text, nullptr, false) : Json();
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

}  // namespace

void add_text(std::vector<Piece>& pieces, Piece::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (pieces.empty() || pieces.back().kind != kind || kind == Piece::Kind::kCall) pieces.push_back({kind});
  pieces.back().text += text;
}

void JsonNesting::read(char c) {
  if (std::exchange(escaped, false)) return;
  if (c == '"') in_string = !in_string;
  if (in_string) escaped = c == '\\';
  if (!in_string) depth += (c == '{' || c == '[') - (c == '}' || c == ']');
}

CallObject::Outcome CallObject::read(char c, std::vector<Piece>& pieces) {
  const bool is_between_members = nesting_.depth == 1 && !nesting_.in_string;
  nesting_.read(c);
  if (!announced_) text_ += c;
  if (is_between_members && c == '{' && is_in_arguments() && !name_.empty() && !announced_) {
    announce(pieces);
    passing_on_ = true;
  }
  if (passing_on_) {
    add_text(pieces, Piece::Kind::kArguments, {&c, 1});
    passing_on_ = nesting_.depth > 1;
  } else if (nesting_.depth == 0) {
    return end(pieces);
  } else if (is_between_members && c == ':') {
    key_ = unquoted(trimmed(std::exchange(member_, {}))).value_or("?");
  } else if (is_between_members && c == ',') {
    end_member();
  } else if (text_.size() > 1) {
    member_ += c;
  }
  return is_ruled_out() ? Outcome::kNoCall : Outcome::kOpen;
}

CallObject::Outcome CallObject::end(std::vector<Piece>& pieces) {
  if (announced_) return Outcome::kCall;
  end_member();
  if (name_.empty() || is_ruled_out()) return Outcome::kNoCall;
  announce(pieces);
  add_text(pieces, Piece::Kind::kArguments, arguments_.empty() || arguments_ == "null" ? "{}" : arguments_);
  return Outcome::kCall;
}

bool CallObject::is_ruled_out() const {
  if (!known_names_ || announced_) return false;
  if (!key_.empty() && key_ != "name" && key_ != "type" && !is_in_arguments()) return true;
  return !name_.empty() && std::ranges::find(*known_names_, name_) == known_names_->end();
}

void CallObject::end_member() {
  const std::string value = trimmed(std::exchange(member_, {}));
  if (key_ == "name") name_ = unquoted(value).value_or("");
  if (is_in_arguments()) arguments_ = unquoted(value).value_or(value);
  key_.clear();
}

void CallObject::announce(std::vector<Piece>& pieces) {
  add_text(pieces, Piece::Kind::kCall, name_);
  announced_ = true;
}

}  // namespace pagoda::reply
