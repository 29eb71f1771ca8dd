// A vocabulary, arranged for finding the tokens that a grammar allows.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/grammar/machine.h"
#include "text/grammar/slices.h"

namespace pagoda::grammar {

// Safe to use from several threads.
class TokenIndex {
 public:
  using Mask = std::vector<uint32_t>;

  // Each token's bytes, which must outlive the index. A token without any is never allowed.
  explicit TokenIndex(std::vector<std::string_view> tokens);

  std::string_view bytes(TokenId token) const { return token < std::ssize(tokens_) ? tokens_[token] : ""; }

  // The tokens after which the machine still lives. If there are none, those that end an answer. A grammar with too
  // many alternatives open at once gets fewer of the long tokens, so that its mask still takes a bounded time.
  void fill_mask(const Grammar& grammar, Machine& machine, Machine::Position position, Mask& mask) const;

 private:
  static constexpr size_t kMaxTokenBytes = 255;

  // Its nodes are in the order of a walk, so that a branch is skipped by adding its size.
  class Trie {
   public:
    void build(std::span<const std::string_view> tokens, std::vector<TokenId> ids);
    void walk(Machine& machine, Machine::Position position, size_t work_limit, Mask& mask) const;

   private:
    struct Node {
      uint32_t token : 24;  // one past the last, if none ends here
      uint32_t byte : 8;
      uint32_t size : 24;  // with all below it
      uint32_t depth : 8;
    };

    std::vector<Node> nodes_;
    std::array<uint32_t, 257> starts_{};  // of the nodes under each first byte
  };

  std::vector<std::string_view> tokens_;
  std::vector<TokenId> end_tokens_;
  std::array<Trie, kSlices.size() + 1> tries_;  // for each slice, and for the tokens that are in none
  std::array<Mask, kSlices.size()> in_slice_;
  std::array<Mask, kMaxSliceCharacters + 1> up_to_;  // the slices' tokens of at most so many characters
};

}  // namespace pagoda::grammar
