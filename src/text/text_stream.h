// Turns an answer's tokens into text as they come, and ends it at a stop string.
#pragma once

#include <span>
#include <string>

#include "text/tokenizer.h"

namespace pagoda {

// What comes out is always whole, valid UTF-8, and never part of a stop string. Special tokens give no text.
class TextStream {
 public:
  // `starts_text` is true for a chat answer and false where the text continues a prompt: SentencePiece drops the
  // space before a text's first word.
  TextStream(const Tokenizer& tokenizer, std::span<const std::string> stop_strings, bool starts_text);

  // The text that is now safe to send, which may be none.
  std::string push(TokenId token);

  // What was held back, once no token follows.
  std::string flush();

  bool stopped() const;
};

}  // namespace pagoda
