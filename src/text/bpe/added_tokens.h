// Tokens that are found by their spelling, before a text is cut into words.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/bpe/trie.h"

namespace pagoda::bpe {

// No special token is matched across this byte. To everything else it is not there.
inline constexpr char kBarrier = '\xFF';

struct AddedToken {
  std::string text;
  TokenId id = 0;
  bool special = false;
  bool normalized = false;   // looked for in the normalised text
  bool single_word = false;  // not when it touches a word
  bool lstrip = false;       // takes the white space before it
  bool rstrip = false;       // and after it
};

class AddedTokens {
 public:
  // Some plain text, which may be empty and has no barrier at either end, and the token that follows it.
  struct Section {
    std::string_view text;
    std::optional<TokenId> token;  // none after the last section
  };

  void add(AddedToken token);

  // The leftmost match wins, and of those the longest.
  std::vector<Section> split(std::string_view text) const;

 private:
  struct Match {
    const AddedToken* token = nullptr;
    size_t end = 0;
  };

  Match longest_at(std::string_view text, size_t start) const;

  std::vector<AddedToken> tokens_;
  Trie trie_;
};

// The first place from `from` on that is neither white space nor a barrier.
size_t skip_spaces(std::string_view text, size_t from);

}  // namespace pagoda::bpe
