#include "model/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace pagoda {
namespace {

// An odd number of cache lines, or the same column of every row would compete for one set of the cache.
Rows rows_of(int count, int width) { return {nullptr, count, width, round_up<size_t>(width, 32) + 16}; }

}  // namespace

Model::Activations::Activations(const Architecture& a, int batch_tokens)
    : hidden(rows_of(batch_tokens, a.hidden)),
      qkv(rows_of(batch_tokens, (a.heads + 2 * a.kv_heads) * a.head_dim)),
      attended(rows_of(batch_tokens, a.heads * a.head_dim)),
      activated(rows_of(batch_tokens, a.ffn)),
      drawn_hidden(rows_of(kMaxSequences, a.hidden)),
      logits(rows_of(kMaxSequences, a.vocabulary)) {}

uint64_t Model::activation_bytes(const Architecture& architecture, int batch_tokens) {
  Activations activations(architecture, batch_tokens);
  uint64_t floats = 0;
  for (const Rows* rows : activations.all()) floats += rows->count * rows->stride;
  return floats * sizeof(float);
}

Model::Model(const Checkpoint& checkpoint, Backend& backend, int pool_pages, int token_count)
    : architecture_(checkpoint.architecture),
      backend_(backend),
      token_count_(std::min(token_count, architecture_.vocabulary)),
      weights_(load_weights(checkpoint, backend)),
      rows_(architecture_, backend.max_batch_tokens()) {
  const Architecture& a = architecture_;
  cache_ = backend.make_cache({a.layers, a.heads, a.kv_heads, a.head_dim}, a.rope, pool_pages);
  for (Rows* rows : rows_.all()) rows->data = buffers_.emplace_back(backend.allocate(rows->count * rows->stride)).get();
}

void Model::start(const Batch& batch) {
  std::vector<Sample>& samples = samples_[started_++ % 2];
  samples.resize(batch.draws.size());
  forward(batch, samples);
  backend_.submit();
}

std::span<const Sample> Model::finish() {
  backend_.wait();
  return samples_[finished_++ % 2];
}

void Model::forward(const Batch& batch, std::span<Sample> samples) {
  list_tokens(batch);
  cache_->begin_step(batch);
  if (tokens_.empty()) return;

  const Rows hidden = embed();
  const int last_layer = architecture_.layers - 1;
  for (int layer = 0; layer < last_layer; ++layer) {
    attend(layer, hidden, Queries::kAll, hidden);
    feed_forward(layer, hidden);
  }

  // Of the last layer, later steps need only the keys and values. The rest is computed just for rows that sample.
  const Rows drawn = rows_.drawn_hidden.first(static_cast<int>(drawn_rows_.size()));
  backend_.select(hidden, drawn_rows_, drawn);
  attend(last_layer, hidden, Queries::kDrawn, drawn);
  if (drawn.count == 0) return;
  feed_forward(last_layer, drawn);

  Rows logits = rows_.logits.first(drawn.count);
  backend_.project(drawn, weights_.final_norm, weights_.output(), logits, Write::kReplace);
  logits.width = token_count_;
  backend_.sample(logits, batch.draws, samples);
}

Rows Model::embed() {
  const Rows hidden = rows_.hidden.first(static_cast<int>(tokens_.size()));
  backend_.embed(*weights_.embedding.weights, tokens_, hidden, Write::kReplace);
  if (weights_.positions.weights) backend_.embed(*weights_.positions.weights, positions_, hidden, Write::kAdd);
  return hidden;
}

// Caches the keys and values of all of `in`, and adds the attention of `queries` to `out`.
void Model::attend(int layer, Rows in, Queries queries, Rows out) {
  const LayerWeights& weights = weights_.layers[layer];
  const Rows qkv = rows_.qkv.first(in.count);
  backend_.project(in, weights.attention_norm, weights.qkv, qkv, Write::kReplace);
  cache_->store(layer, qkv, weights.query_norm, weights.key_norm);
  if (out.count == 0) return;
  const Rows attended = rows_.attended.first(out.count);
  cache_->attend(layer, qkv, queries, attended);
  backend_.project(attended, Norm{}, weights.attention_out, out, Write::kAdd);
}

void Model::feed_forward(int layer, Rows hidden) {
  const LayerWeights& weights = weights_.layers[layer];
  const Rows activated = rows_.activated.first(hidden.count);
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
  PAGODA_CHECK(std::ssize(tokens_) <= rows_.hidden.count && std::ssize(drawn_rows_) <= rows_.logits.count);
}

std::vector<float> Model::logits(int draw) const {
  std::vector<float> values(rows_.logits.width);
  backend_.download(rows_.logits[draw], values);
  return values;
}

}  // namespace pagoda
