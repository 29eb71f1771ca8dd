// Text to token ids and back.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace pagoda {

class ModelFiles;

// Safe to use from several threads. It keeps no reference to the files.
class Tokenizer {
 public:
  explicit Tokenizer(const ModelFiles& files);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // A raw prompt, in UTF-8. Special tokens written in it are parsed. `add_bos` adds what the model puts before a
  // text, unless the text starts with that already. Throws Error if the text is not UTF-8.
  std::vector<TokenId> encode(std::string_view text, bool add_bos) const;

  // The text with the byte 0xFF, which UTF-8 never has, put in wherever a special token could be read. `encode`
  // matches no special token across that byte and otherwise ignores it, so a user's words stay words.
  std::string shield(std::string_view text) const;

  // The bytes of a token in the middle of a text, which need not be whole characters. A special token's spelling.
  // Empty for an id that has no token.
  std::string_view bytes(TokenId token) const;
  bool is_special(TokenId token) const;
  bool pads_first_word() const;  // whether a text's first token has a space that is no part of the text

  int size() const;       // one more than the highest id
  bool adds_bos() const;  // whether the model puts `bos` before a text
  std::optional<TokenId> bos() const;
  std::optional<TokenId> eos() const;
  std::span<const TokenId> end_tokens() const;

  // What the model puts after a whole text. `encode` leaves it out, as a prompt is there to be continued.
  std::span<const TokenId> suffix() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace pagoda
