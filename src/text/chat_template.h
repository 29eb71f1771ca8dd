// A model's chat template: a conversation in, a prompt out.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/tokenizer.h"

namespace pagoda {

// Safe to use from several threads.
class ChatTemplate {
 public:
  // The template that the model comes with, if any.
  static std::optional<ChatTemplate> of_model(const ModelFiles& files, const Tokenizer& tokenizer);

  // Throws an Error, with `origin` and a line number, for a template that cannot be run.
  ChatTemplate(std::string_view source, std::string origin, const Tokenizer& tokenizer);

  // `variables` is an object with `messages`, `add_generation_prompt` and whatever else the request passes on.
  // Special tokens that are spelled inside it stay plain text. Throws Error if the template refuses the conversation.
  std::vector<TokenId> encode(const Json& variables) const;
};

}  // namespace pagoda
