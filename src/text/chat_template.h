// A model's chat template: a conversation in, a prompt out.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/tokenizer.h"

namespace pagoda {

// Safe to use from several threads. The tokenizer must outlive it, and stay where it is.
class ChatTemplate {
 public:
  // The template that the model comes with, if any. One named `tool_use` serves the requests that have tools.
  static std::optional<ChatTemplate> of_model(const ModelFiles& files, const Tokenizer& tokenizer);

  // Throws an Error, with `origin` and a line number, for a template that cannot be run.
  ChatTemplate(std::string_view source, std::string origin, const Tokenizer& tokenizer);
  ChatTemplate(ChatTemplate&&) noexcept;
  ChatTemplate& operator=(ChatTemplate&&) noexcept;
  ~ChatTemplate();

  // `variables` is an object with `messages`, `add_generation_prompt` and whatever else the request passes on.
  // Special tokens that are spelled inside it stay plain text. Throws Error if the template refuses the conversation.
  std::vector<TokenId> encode(const Json& variables) const;

  // The prompt as the template writes it, for reading: in this form a user's text and special tokens look alike.
  std::string render(const Json& variables) const;

  std::string_view source() const;  // of the default template

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pagoda
