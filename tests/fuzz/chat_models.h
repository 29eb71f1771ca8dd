// The text side of tiny models, for the targets that need one.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "text/reply_format.h"

namespace pagoda::fuzz {

struct ChatModel {
  explicit ChatModel(std::string_view source);

  // The plan for the request's first prompt, which is a conversation.
  ReplyPlan plan(const Request& request) const;

  ChatTemplate chat_template;
  ReplyFormat format;
};

// It has a token for each byte, and every family's markers.
const Tokenizer& chat_tokenizer();

// There is one for each format of tool calls. Any number names one.
const ChatModel& chat_model(size_t number);

// A conversation of one turn.
Request chat_request();

std::shared_ptr<const Json> shared_json(std::string_view text);

// The tokens' text, which must be UTF-8 whatever they are.
std::string spell(const Tokenizer& tokenizer, std::span<const TokenId> tokens);

// Draws an answer of a few tokens under the plan's constraint, and has its parser read it.
Delta draw_answer(const ChatModel& model, ReplyPlan plan, size_t seed);

}  // namespace pagoda::fuzz
