// Turns an answer's tokens into text as they come, and ends it at a stop string.
#pragma once

#include <span>
#include <string>

#include "text/stop_strings.h"
#include "text/tokenizer.h"

namespace pagoda {

// What comes out is always whole, valid UTF-8, and never part of a stop string. Special tokens give no text.
class TextStream {
 public:
  // `starts_text` is true for a chat answer and false where the text continues a prompt: SentencePiece drops the
  // space before a text's first word. The tokenizer must outlive the stream.
  TextStream(const Tokenizer& tokenizer, std::span<const std::string> stop_strings, bool starts_text);

  // The text that is now safe to send, which may be none.
  std::string push(TokenId token);

  // What was held back, once no token follows. This too can find a stop string.
  std::string flush();

  bool stopped() const { return stops_.stopped(); }

 private:
  std::string take_characters();

  const Tokenizer* tokenizer_;
  StopStrings stops_;
  std::string bytes_;  // between calls, the start of a character
  bool drop_space_;
};

}  // namespace pagoda
