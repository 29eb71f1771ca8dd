// A loaded model and its one forward pass.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/batch.h"
#include "model/checkpoint.h"
#include "model/weights.h"

namespace pagoda {

// The most tokens, and so the most chunks, in one batch.
inline constexpr int kMaxBatchTokens = 512;

// One thread at a time may use it.
class Model {
 public:
  // Repacks the weights, so the files may be closed afterwards. Ids from `token_count` up are never sampled.
  Model(const Checkpoint& checkpoint, Backend& backend, int pool_pages, int token_count);

  const Architecture& architecture() const { return architecture_; }

  // Computes the batch's tokens into their pages. Returns a sample for each draw, valid until the next step.
  std::span<const Sample> step(const Batch& batch);

  // The logits behind one of the last step's draws.
  std::vector<float> logits(int draw) const;

 private:
  Rows allocate_rows(int width);
  void list_tokens(const Batch& batch);
  Rows embed();
  void attend(int layer, Rows in, Queries queries, Rows out);
  void feed_forward(int layer, Rows hidden);

  Architecture architecture_;
  Backend& backend_;
  int token_count_;
  Weights weights_;
  std::unique_ptr<KvCache> cache_;

  // Room for the largest batch.
  std::vector<Buffer> buffers_;
  Rows hidden_, drawn_hidden_, qkv_, attended_, activated_, logits_;

  std::vector<TokenId> tokens_;
  std::vector<int32_t> positions_;
  std::vector<int> chunk_last_rows_;
  std::vector<int> drawn_rows_;
  std::vector<Sample> samples_;
};

}  // namespace pagoda
