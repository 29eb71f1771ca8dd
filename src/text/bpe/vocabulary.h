// Tokens as a tokenizer's file spells them, by id and by spelling.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace pagoda::bpe {

inline constexpr int64_t kMaxTokens = 1 << 22;
inline constexpr size_t kMaxTokenBytes = 4096;

// Many short strings by id, in one allocation.
class StringTable {
 public:
  void set(TokenId id, std::string_view text);

  // Empty for an id that was not set.
  std::string_view operator[](TokenId id) const {
    if (id < 0 || id >= size()) return {};
    return {text_.data() + places_[id].start, places_[id].size};
  }
  int size() const { return static_cast<int>(places_.size()); }

 private:
  struct Place {
    size_t start : 48;
    size_t size : 16;
  };

  std::string text_;
  std::vector<Place> places_;
};

class Vocabulary {
 public:
  // Of two tokens with one spelling, the later is found. Throws Error past the limits.
  void add(std::string_view token, int64_t id);

  std::optional<TokenId> find(std::string_view token) const;
  std::string_view operator[](TokenId id) const { return tokens_[id]; }
  int size() const { return tokens_.size(); }

 private:
  struct Slot {
    uint32_t hash = 0;
    TokenId id = -1;
  };

  size_t slot_of(std::string_view token, uint32_t hash) const;
  void grow();

  StringTable tokens_;
  std::vector<Slot> slots_{16};  // open addressing; a power of two, at most half full
  size_t used_slots_ = 0;
};

// Throws Error if a token is past the limits.
void check_token(std::string_view token, int64_t id);

}  // namespace pagoda::bpe
