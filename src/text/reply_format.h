// How a model writes reasoning and tool calls, as its chat template shows: what prompts, constrains and reads it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/constraint.h"
#include "proto/request.h"
#include "text/chat_template.h"
#include "text/reply_parser.h"

namespace pagoda {

// For the answers to one prompt. Each choice takes a copy of both.
struct ReplyPlan {
  std::shared_ptr<const Constraint> constraint;  // null if there is nothing to enforce
  ReplyParser parser;
};

// Safe to use from several threads. The tokenizer and the template must outlive it and its plans.
class ReplyFormat {
 public:
  // A model without a template has raw prompts only. Its ids run up to `token_count`, and its files name `end_tokens`
  // besides the tokenizer's.
  ReplyFormat(const Tokenizer& tokenizer, const ChatTemplate* chat_template, int token_count,
              std::span<const TokenId> end_tokens);
  ReplyFormat(ReplyFormat&&) noexcept;
  ~ReplyFormat();

  std::string description() const;              // for the log
  std::span<const TokenId> end_tokens() const;  // all that end an answer

  // `ChatTemplate::encode`, with tools, calls and results put as this template needs them. One that has no format
  // that we read is told of the tools in the system message, so every model that chats can call them.
  std::vector<TokenId> encode(const Conversation& conversation) const;

  // `prompt` is one of the request's, as tokens. Slow for a schema that is new to the group. Throws an Error that names
  // the keyword, if the request's rules cannot be enforced. The request must outlive the parser.
  ReplyPlan plan(const Request& request, std::span<const TokenId> prompt, CacheGroup group = {}) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pagoda
