// What the scheduler asks of the model, and what it needs to hear back.
#pragma once

#include <span>
#include <vector>

#include "base/ids.h"
#include "kvpool/pool.h"

namespace pagoda {

// One sequence's part of a step: to compute the positions [begin, end) of its tokens.
struct Work {
  RequestId request;
  int choice;
  std::span<const TokenId> tokens;  // all that are known: the prompt, then the answer so far; the last may be pending
  std::span<const PageId> table;
  int begin;
  int end;
  int cached_tokens;  // of the prompt; settled once the request draws

  // Whether the sequence catches up with its tokens, so that the next one is drawn.
  bool draws() const { return end == static_cast<int>(tokens.size()); }
};

struct Step {
  std::vector<PageCopy> copies;
  std::vector<Work> work;
};

// What came of one draw.
struct Outcome {
  TokenId token;
  bool last;  // ends its sequence
};

}  // namespace pagoda
