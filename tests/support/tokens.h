// Token sequences for tests.
#pragma once

#include <numeric>
#include <vector>

#include "base/ids.h"

namespace pagoda::test {

using Tokens = std::vector<TokenId>;

// first, first + 1, and so on.
inline Tokens run_of(int count, TokenId first = 0) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

inline Tokens joined(Tokens head, const Tokens& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

}  // namespace pagoda::test
