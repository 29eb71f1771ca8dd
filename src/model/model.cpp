#include "model/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace pagoda {

Model::Model(const Checkpoint& checkpoint, Backend& backend, int pool_pages, int token_count)
    : architecture_(checkpoint.architecture),
      backend_(backend),
      token_count_(std::min(token_count, architecture_.vocabulary)),
      weights_(load_weights(checkpoint, backend)),
      samples_(kMaxBatchTokens) {
  const Architecture& a = architecture_;
  cache_ = backend.make_cache({a.layers, a.heads, a.kv_heads, a.head_dim}, a.rope, pool_pages);
  hidden_ = allocate_rows(a.hidden);
  drawn_hidden_ = allocate_rows(a.hidden);
  qkv_ = allocate_rows((a.heads + 2 * a.kv_heads) * a.head_dim);
  attended_ = allocate_rows(a.heads * a.head_dim);
  activated_ = allocate_rows(a.ffn);
  logits_ = allocate_rows(a.vocabulary);
}

std::span<const Sample> Model::step(const Batch& batch) {
  list_tokens(batch);
  cache_->begin_step(batch);
  if (tokens_.empty()) return {};

  const Rows hidden = embed();
  const int last_layer = architecture_.layers - 1;
  for (int layer = 0; layer < last_layer; ++layer) {
    attend(layer, hidden, Queries::kAll, hidden);
    feed_forward(layer, hidden);
  }

  // Of the last layer, later steps need only the keys and values. The rest is computed just for rows that sample.
  const Rows drawn = drawn_hidden_.first(static_cast<int>(drawn_rows_.size()));
  backend_.select(hidden, drawn_rows_, drawn);
  attend(last_layer, hidden, Queries::kDrawn, drawn);
  if (drawn.count == 0) return {};
  feed_forward(last_layer, drawn);

  Rows logits = logits_.first(drawn.count);
  backend_.project(drawn, weights_.final_norm, weights_.output(), logits, Write::kReplace);
  logits.width = token_count_;
  const auto samples = std::span(samples_).first(drawn.count);
  backend_.sample(logits, batch.draws, samples);
  return samples;
}

Rows Model::embed() {
  const Rows hidden = hidden_.first(static_cast<int>(tokens_.size()));
  backend_.embed(*weights_.embedding.weights, tokens_, hidden, Write::kReplace);
  if (weights_.positions.weights) backend_.embed(*weights_.positions.weights, positions_, hidden, Write::kAdd);
  return hidden;
}

// Caches the keys and values of all of `in`, and adds the attention of `queries` to `out`.
void Model::attend(int layer, Rows in, Queries queries, Rows out) {
  const LayerWeights& weights = weights_.layers[layer];
  const Rows qkv = qkv_.first(in.count);
  backend_.project(in, weights.attention_norm, weights.qkv, qkv, Write::kReplace);
  cache_->store(layer, qkv, weights.query_norm, weights.key_norm);
  if (out.count == 0) return;
  const Rows attended = attended_.first(out.count);
  cache_->attend(layer, qkv, queries, attended);
  backend_.project(attended, Norm{}, weights.attention_out, out, Write::kAdd);
}

void Model::feed_forward(int layer, Rows hidden) {
  const LayerWeights& weights = weights_.layers[layer];
  const Rows activated = activated_.first(hidden.count);
  backend_.activate(hidden, weights.ffn_norm, weights.gate, weights.up, architecture_.activation, activated);
  backend_.project(activated, Norm{}, weights.down, hidden, Write::kAdd);
}

void Model::list_tokens(const Batch& batch) {
  tokens_.clear();
  positions_.clear();
  chunk_last_rows_.clear();
  drawn_rows_.clear();
  for (const Chunk& chunk : batch.chunks) {
    tokens_.insert(tokens_.end(), chunk.tokens.begin(), chunk.tokens.end());
    for (int position = chunk.position; position < chunk.end(); ++position) positions_.push_back(position);
    chunk_last_rows_.push_back(static_cast<int>(tokens_.size()) - 1);
  }
  for (const Draw& draw : batch.draws) drawn_rows_.push_back(chunk_last_rows_[draw.chunk]);
  PAGODA_CHECK(tokens_.size() <= kMaxBatchTokens && drawn_rows_.size() <= kMaxBatchTokens);
}

std::vector<float> Model::logits(int draw) const {
  std::vector<float> values(logits_.width);
  backend_.download(logits_[draw], values);
  return values;
}

Rows Model::allocate_rows(int width) {
  // An odd number of cache lines, or the same column of every row would compete for one set of the cache.
  const size_t stride = round_up(width, 32) + 16;
  buffers_.push_back(backend_.allocate(kMaxBatchTokens * stride));
  return {buffers_.back().get(), kMaxBatchTokens, width, stride};
}

}  // namespace pagoda
