// Byte-pair encoding proper: a word's characters are merged into tokens, best pair first.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/bpe/spelling.h"
#include "text/bpe/vocabulary.h"

namespace pagoda::bpe {

struct Merge {
  TokenId left = -1;
  TokenId right = -1;
  TokenId result = -1;
  uint32_t rank = 0;  // the lowest goes first, and of equals the leftmost
};

struct MergeRules {
  Spelling spelling = Spelling::kByteLevel;
  Vocabulary vocabulary;
  std::vector<Merge> merges;
  bool whole_words = false;        // a word that is in the vocabulary is one token, whatever the merges say
  bool byte_fallback = false;      // a character that is not in the vocabulary becomes its bytes
  std::optional<TokenId> unknown;  // or else this; without it the character is dropped
  bool fuse_unknown = false;

  // Adds the next best merge, from its tokens or from a line "left right". Throws Error.
  void add_merge(std::string_view left, std::string_view right);
  void add_merge(std::string_view line);
};

class Merger {
 public:
  // No word gives a token for which `special` is set, however it is spelled.
  Merger(MergeRules rules, std::vector<bool> special);

  // Encodes the words of one text. It holds their working memory, and remembers recent words.
  class Run {
   public:
    Run(const Merger& merger, size_t text_bytes, std::vector<TokenId>& ids);

    // Appends the word's tokens to `ids`.
    void encode(std::string_view word);

   private:
    struct Symbol {
      TokenId token;
      int32_t previous;
      int32_t next;
      const Merge* merge;  // with the next symbol, if there is one
    };
    struct Recent {
      std::array<char, 23> word;
      uint8_t size = 0;
      uint32_t first_id = 0;  // in `ids`
      uint32_t id_count = 0;
    };

    void encode_cached(std::string_view word);
    void merge(std::string_view word);
    void add_bytes(std::string_view bytes);
    void add_characters(std::string_view word);
    void add_symbol(TokenId token);
    void queue_pair(int32_t left);

    const Merger& merger_;
    std::vector<TokenId>& ids_;
    std::vector<Symbol> symbols_;  // a linked list
    std::vector<uint64_t> queue_;  // a heap of rank and position
    std::vector<Recent> recent_;   // by hash
  };

  bool is_special(TokenId token) const {
    return token >= 0 && static_cast<size_t>(token) < special_.size() && special_[token];
  }

 private:
  std::optional<TokenId> find_plain(std::string_view token) const;
  size_t slot_of(TokenId left, TokenId right) const;
  void find_space_joins();
  size_t independent_prefix(std::string_view word) const;

  MergeRules rules_;
  std::vector<bool> special_;
  std::vector<Merge> slots_;  // open addressing; a power of two, at most half full
  std::array<std::optional<TokenId>, 256> byte_tokens_;
  std::bitset<256> joins_space_;  // the bytes that some merge joins to a following space mark
};

}  // namespace pagoda::bpe
