// A rule on which tokens an answer may take: made from a grammar by `text`, and followed by the engine.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/ids.h"

namespace pagoda {

// Token t is allowed if bit t % 32 of word t ÷ 32 is set. Tokens past the last word are not. An empty mask allows all.
using TokenMask = std::span<const uint32_t>;

constexpr bool allows(TokenMask mask, TokenId token) {
  const auto word = static_cast<size_t>(token) / 32;
  return mask.empty() || (word < mask.size() && (mask[word] >> (token % 32) & 1U) != 0);
}

// Follows one answer. The engine's thread calls it between steps, so it must be quick and must not throw.
class Constraint {
 public:
  virtual ~Constraint() = default;

  // For another choice, in the same state.
  virtual std::unique_ptr<Constraint> clone() const = 0;

  // At least one token, and end tokens only where the answer may end. It is valid until the next call of either.
  virtual TokenMask allowed() = 0;
  virtual void accept(TokenId token) = 0;
};

}  // namespace pagoda
