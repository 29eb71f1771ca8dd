// Puts barriers into a user's text wherever a special token could be read.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/bpe/added_tokens.h"
#include "text/bpe/trie.h"

namespace pagoda::bpe {

// A text is changed only if it spells a special token, or starts or ends with a part of one that its neighbour in a
// prompt could complete. White space at its ends does not count, since templates trim it.
class Shield {
 public:
  // Throws Error for a special token of one character, which has no room for a barrier.
  explicit Shield(std::span<const AddedToken> tokens);

  std::string apply(std::string_view text) const;

 private:
  bool starts_token(std::string_view text) const;
  void guard_head(std::string_view text, std::vector<size_t>& barriers) const;
  void guard_tail(std::string_view text, std::vector<size_t>& barriers) const;

  Trie forward_;
  Trie backward_;
  size_t longest_ = 0;
};

}  // namespace pagoda::bpe
