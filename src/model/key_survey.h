// Learns what a model's keys are like, for a quantised cache, by watching one short step of made-up tokens.
#pragma once

#include <memory>
#include <vector>

#include "kernels/backend.h"

namespace pagoda {

// It stands in for the model's cache during that step. The result depends only on the model and the backend.
class KeySurvey final : public KvCache {
 public:
  KeySurvey(Backend& backend, CacheSpec spec, int token_count, int context_tokens);

  const Batch& batch() const { return batch_; }
  const KeyProfile& profile(int layer) const { return spec_.layers[layer].keys; }

  void begin_step(const Batch& batch) override { cache_->begin_step(batch); }
  void store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) override;
  void attend(int layer, Rows qkv, Queries queries, Rows out) override { cache_->attend(layer, qkv, queries, out); }

 private:
  Backend& backend_;
  CacheSpec spec_;
  std::unique_ptr<PageArena> arena_;
  std::unique_ptr<KvCache> cache_;
  Buffer scratch_;

  std::vector<TokenId> tokens_;
  std::vector<PageId> table_;
  Batch batch_;
};

}  // namespace pagoda
