// One model's markers, and the bytes that its tokens stand for to the reader and the grammar.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/habits.h"
#include "text/tokenizer.h"

namespace pagoda::reply {

// A marker that is a special token stands for one byte that UTF-8 does not have, so that text which spells the same
// is only text. Any other marker is its text, however that is cut into tokens.
class Markup {
 public:
  // The tokenizer must outlive it.
  Markup(const Tokenizer& tokenizer, const Habits& habits);

  const CallSyntax& calls() const { return *habits_.calls; }
  const ReasoningSyntax* reasoning() const { return habits_.reasoning; }
  const Habits& habits() const { return habits_; }

  const std::map<std::string_view, std::string>& bytes_by_marker() const { return bytes_by_marker_; }
  const std::string& bytes_of(std::string_view marker) const { return bytes_by_marker_.at(marker); }

  std::optional<TokenId> special_token(std::string_view spelling) const;

  // Empty, unless it is a special token that is a marker.
  std::string_view marker_of(TokenId token) const;

  // By id. Special tokens that are no markers have no bytes, and neither have tokens that could pass for one.
  std::vector<std::string_view> token_bytes(int token_count, std::span<const TokenId> end_tokens) const;

 private:
  void add(std::span<const Switch> switches, bool is_text_in_prompts);

  const Tokenizer& tokenizer_;
  Habits habits_;
  std::map<std::string_view, TokenId> special_tokens_;
  std::map<std::string_view, std::string> bytes_by_marker_;
  std::map<TokenId, std::string_view> bytes_by_token_;
};

bool is_marker_byte(char byte);

}  // namespace pagoda::reply
