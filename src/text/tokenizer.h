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
  ~Tokenizer();

  // A raw prompt, in UTF-8. Special tokens written in it are parsed. `add_bos` adds what the model puts before a
  // text, unless the text starts with that already.
  std::vector<TokenId> encode(std::string_view text, bool add_bos) const;

  // The bytes of a token in the middle of a text, which need not be whole characters.
  std::string_view bytes(TokenId token) const;
  bool is_special(TokenId token) const;

  int size() const;  // one more than the highest id
  std::optional<TokenId> bos() const;
  std::optional<TokenId> eos() const;
  std::span<const TokenId> end_tokens() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace pagoda
