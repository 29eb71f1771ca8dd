// The work of one step, as the model and its backend see it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/constraint.h"
#include "base/ids.h"
#include "base/sampling.h"

namespace pagoda {

// Consecutive tokens of one sequence: one when it decodes, many when it reads a prompt. For a backend that runs ahead,
// the last may be pending, here and in a draw's answer.
struct Chunk {
  std::span<const TokenId> tokens;
  int position;  // of the first of them; the earlier ones are in the cache
  std::span<const PageId>
      table;  // a block table for each group, end to end, equally long, up to the last token at least
  int groups = 1;
  int adapter = kNoAdapter;
  bool wants_states = false;  // the final hidden state of each token

  std::span<const PageId> table_of(int group) const {
    const size_t length = table.size() / groups;
    return table.subspan(group * length, length);
  }
  int end() const { return position + static_cast<int>(tokens.size()); }
};

// The choice of the token that follows a chunk. A batch has at most kMaxSequences.
struct Draw {
  int chunk;  // an index into the batch's chunks
  const Sampling* sampling;
  double random;                    // uniform in [0, 1)
  std::span<const TokenId> prompt;  // for the penalties
  std::span<const TokenId> answer;  // likewise
  std::span<const TokenId> banned;
  TokenMask allowed;

  // To score a prompt: the draw follows the token this far before the chunk's last, and its token is given.
  int back = 0;
  std::optional<TokenId> given;
};

// Copies are made first, in order. In each layer, all chunks write their keys and values before any attends, so a
// chunk may read pages that another chunk of the same batch fills.
struct Batch {
  std::vector<PageCopy> copies;
  std::vector<Chunk> chunks;
  std::vector<Draw> draws;
};

}  // namespace pagoda
