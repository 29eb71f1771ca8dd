// A loaded model and its one forward pass.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/batch.h"
#include "model/checkpoint.h"

namespace pagoda {

// The most tokens, and so the most chunks, in one batch.
inline constexpr int kMaxBatchTokens = 512;

// One thread at a time may use it.
class Model {
 public:
  // Repacks the weights, so the files may be closed afterwards. Ids from `token_count` up are never sampled.
  Model(const Checkpoint& checkpoint, Backend& backend, int pool_pages, int token_count);
  ~Model();

  const Architecture& architecture() const;

  // Computes the batch's tokens into their pages. Returns a sample for each draw, valid until the next step.
  std::span<const Sample> step(const Batch& batch);

  // The logits behind one of the last step's draws.
  std::vector<float> logits(int draw) const;
};

}  // namespace pagoda
