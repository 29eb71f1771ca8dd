// What the scheduler asks of a model, and what it needs to hear back.
#pragma once

#include <span>
#include <vector>

#include "base/ids.h"
#include "kvpool/stock.h"

namespace pagoda {

// One sequence's part of a step: to compute the positions [begin, end) of its tokens.
struct Work {
  RequestId request;
  int choice;
  std::span<const TokenId> tokens;  // all that are known: the prompt, then the answer so far; the last may be pending
  std::span<const PageId> table;
  int begin;
  int end;
  int unread;         // the request wants the outputs of the positions [unread, end), and has had those before
  int cached_tokens;  // of the prompt; settled once the request catches up
  bool draws;         // the token that follows

  bool catches_up() const { return end == static_cast<int>(tokens.size()); }
};

struct Step {
  int model = 0;
  std::vector<PageMove> moves;  // to be made even if there is no work
  std::vector<PageCopy> copies;
  std::vector<Work> work;
};

// What came of one draw.
struct Outcome {
  TokenId token;
  bool last;  // ends its sequence, as the last of its `max_tokens` must
};

}  // namespace pagoda
