// Puts barriers into a user's text wherever a special token could be read.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/bpe/added_tokens.h"
#include "text/bpe/trie.h"

namespace pagoda::bpe {

// Every character that could begin a special token gets a barrier after it, whatever follows: a template may cut the
// text and join its pieces anew. A text that starts like the end of a special token also gets one in front.
class Shield {
 public:
  // Throws Error for a special token of one character, which has no room for a barrier.
  explicit Shield(std::span<const AddedToken> tokens);

  std::string apply(std::string_view text) const;

 private:
  bool completes_token(std::string_view text) const;

  Trie first_characters_;
  Trie reversed_tokens_;
  size_t longest_ = 0;
};

}  // namespace pagoda::bpe
