// Turns an answer's tokens into text as they come.
#pragma once

#include <string>

#include "text/tokenizer.h"

namespace pagoda {

// What comes out is always whole, valid UTF-8. Special tokens give no text.
class TextStream {
 public:
  // `starts_text` is true for a chat answer and false where the text continues a prompt: SentencePiece drops the
  // space before a text's first word. The tokenizer must outlive the stream.
  TextStream(const Tokenizer& tokenizer, bool starts_text);

  // The characters that are now whole, which may be none.
  std::string push(TokenId token);

  // U+FFFD, if the tokens ended inside a character.
  std::string flush();

 private:
  std::string take_characters();

  const Tokenizer* tokenizer_;
  std::string bytes_;  // between calls, the start of a character
  bool drop_space_;
};

}  // namespace pagoda
