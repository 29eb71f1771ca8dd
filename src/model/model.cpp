#include "model/model.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "model/key_survey.h"

namespace pagoda {
namespace {

// An odd number of cache lines, or the same column of every row would compete for one set of the cache.
Rows rows_of(int count, int width) { return {nullptr, count, width, round_up<size_t>(width, 32) + 16}; }

std::unique_ptr<PageArena> own_arena(const Architecture& architecture, Backend& backend, int pages, CacheTypes types) {
  ArenaShape shape = choose_page_size({&architecture, 1}, types);
  shape.pages = pages;
  return backend.make_arena(shape);
}

}  // namespace

Model::Activations::Activations(const Architecture& a, int batch_tokens, int draws)
    : hidden(rows_of(batch_tokens, a.hidden)),
      qkv(rows_of(batch_tokens, (a.heads + 2 * a.kv_heads) * a.head_dim)),
      attended(rows_of(batch_tokens, a.heads * a.head_dim)),
      activated(rows_of(batch_tokens, a.ffn)),
      added(rows_of(batch_tokens, a.hidden)),
      drawn_hidden(rows_of(draws, a.hidden)),
      logits(rows_of(draws, a.vocabulary)) {}

uint64_t Model::activation_bytes(const Architecture& architecture, int batch_tokens, int draws) {
  Activations activations(architecture, batch_tokens, draws);
  uint64_t floats = 0;
  for (const Rows* rows : activations.all()) floats += rows->count * rows->stride;
  return floats * sizeof(float);
}

Model::Model(const Checkpoint& checkpoint, Backend& backend, std::shared_ptr<PageArena> arena, int token_count,
             CacheTypes types)
    : architecture_(checkpoint.architecture),
      backend_(backend),
      token_count_(std::min(token_count, architecture_.vocabulary)),
      weights_(std::make_shared<Weights>(load_weights(checkpoint, backend))),
      arena_(std::move(arena)),
      rows_(architecture_, backend.max_batch_tokens(), kMaxSequences) {
  make_room(types);
}

Model::Model(const Model& source, std::shared_ptr<PageArena> arena, CacheTypes types)
    : architecture_(source.architecture_),
      backend_(source.backend_),
      token_count_(source.token_count_),
      weights_(source.weights_),
      arena_(std::move(arena)),
      rows_(source.rows_) {
  make_room(types);
}

Model Model::with_cache_for(int tokens, CacheTypes types) const {
  ArenaShape shape = choose_page_size({&architecture_, 1}, types);
  const auto groups = std::ssize(lay_out_pages(architecture_, types, shape.page_bytes).groups);
  shape.pages = static_cast<int>(groups) * ceil_div(tokens, kPageTokens);
  return {*this, backend_.make_arena(shape), types};
}

void Model::make_room(CacheTypes types) {
  const Architecture& a = architecture_;
  PageLayout layout = lay_out_pages(a, types, arena_->shape().page_bytes);
  for (int layer = 0; layer < a.layers; ++layer) layout.layers[layer].sinks = weights_->layers[layer].sinks;
  groups_ = layout.groups;
  const float score_scale = a.score_scale != 0 ? a.score_scale : 1 / std::sqrt(static_cast<float>(a.head_dim));
  for (Rows* rows : rows_.all()) {
    rows->data = buffers_.emplace_back(backend_.allocate(rows->count * rows->stride)).get();
  }
  CacheSpec spec{{a.layers, a.heads, a.kv_heads, a.head_dim}, types, score_scale, a.ropes, layout.layers};
  if (is_quantized(types.keys)) {
    cache_ = std::make_unique<KeySurvey>(backend_, spec, token_count_, a.context);
    const auto& survey = static_cast<const KeySurvey&>(*cache_);
    step(survey.batch());
    for (int layer = 0; layer < a.layers; ++layer) spec.layers[layer].keys = survey.profile(layer);
  }
  cache_ = backend_.make_cache(spec, *arena_);
}

Model::Model(const Checkpoint& checkpoint, Backend& backend, int pool_pages, int token_count, CacheTypes types)
    : Model(checkpoint, backend, own_arena(checkpoint.architecture, backend, pool_pages, types), token_count, types) {}

void Model::start(const Batch& batch) {
  Result& result = results_[started_++ % 2];
  result.samples.resize(batch.draws.size());
  forward(batch, result.samples);
  backend_.submit();
  read_states(batch, result.states);
}

std::span<const Sample> Model::finish() {
  backend_.wait();
  return results_[finished_++ % 2].samples;
}

void Model::forward(const Batch& batch, std::span<Sample> samples) {
  list_tokens(batch);
  cache_->begin_step(batch);
  if (tokens_.empty()) return;

  backend_.use_adapters(adapters_);
  const Rows hidden = embed();
  for (int layer = 0; layer < architecture_.layers - 1; ++layer) {
    store(layer, hidden);
    attend(layer, Queries::kAll, hidden);
    feed_forward(layer, hidden);
  }
  const Rows drawn = finish_for_draws(batch, hidden);
  if (drawn.count == 0) return;

  Rows logits = rows_.logits.first(drawn.count);
  backend_.project(drawn, weights_->final_norm, weights_->output(), logits, Write::kReplace);
  logits.width = token_count_;
  backend_.sample(logits, batch.draws, samples);
}

Rows Model::embed() {
  const Rows hidden = rows_.hidden.first(static_cast<int>(tokens_.size()));
  backend_.embed(*weights_->embedding.weights, tokens_, hidden, Write::kReplace);
  if (weights_->positions.weights) backend_.embed(*weights_->positions.weights, positions_, hidden, Write::kAdd);
  if (const float scale = architecture_.embedding_scale; scale != 1)
    backend_.normalize(hidden, Norm{}, scale, hidden, Write::kReplace);
  return hidden;
}

// The last layer, of which later steps need only the keys and values. So the rest is computed just for the rows that
// draw, unless the batch scores a prompt or wants states.
Rows Model::finish_for_draws(const Batch& batch, Rows hidden) {
  const int layer = architecture_.layers - 1;
  const bool wants_states = std::ranges::any_of(batch.chunks, &Chunk::wants_states);
  const bool needs_all = wants_states || std::ranges::any_of(batch.draws, &Draw::back);
  store(layer, hidden);
  if (needs_all) {
    attend(layer, Queries::kAll, hidden);
    feed_forward(layer, hidden);
  }
  const Rows drawn = rows_.drawn_hidden.first(static_cast<int>(drawn_rows_.size()));
  backend_.select(hidden, drawn_rows_, drawn);
  backend_.use_adapters(drawn_adapters_);
  if (!needs_all && drawn.count > 0) {
    attend(layer, Queries::kDrawn, drawn);
    feed_forward(layer, drawn);
  }
  if (wants_states) backend_.normalize(hidden, weights_->final_norm, 1, hidden, Write::kReplace);
  return drawn;
}

void Model::store(int layer, Rows hidden) {
  const LayerWeights& weights = weights_->layers[layer];
  const Rows qkv = rows_.qkv.first(hidden.count);
  backend_.project(hidden, weights.attention_norm, weights.qkv, qkv, Write::kReplace);
  cache_->store(layer, qkv, weights.query_norm, weights.key_norm);
}

// `hidden` has a row for each of `queries`.
void Model::attend(int layer, Queries queries, Rows hidden) {
  const LayerWeights& weights = weights_->layers[layer];
  const Rows attended = rows_.attended.first(hidden.count);
  cache_->attend(layer, rows_.qkv.first(static_cast<int>(tokens_.size())), queries, attended);
  add_to(hidden, attended, weights.attention_out, weights.after_attention_norm);
}

void Model::feed_forward(int layer, Rows hidden) {
  const LayerWeights& weights = weights_->layers[layer];
  if (weights.mixture) return backend_.mix(hidden, weights.ffn_norm, *weights.mixture, hidden);
  const Rows activated = rows_.activated.first(hidden.count);
  backend_.activate(hidden, weights.ffn_norm, weights.gate, weights.up, architecture_.activation, activated);
  add_to(hidden, activated, weights.down, weights.after_ffn_norm);
}

// hidden += after(linear(in))
void Model::add_to(Rows hidden, Rows in, const Linear& linear, const Norm& after) {
  if (!after.scales) return backend_.project(in, Norm{}, linear, hidden, Write::kAdd);
  const Rows added = rows_.added.first(hidden.count);
  backend_.project(in, Norm{}, linear, added, Write::kReplace);
  backend_.normalize(added, after, 1, hidden, Write::kAdd);
}

void Model::list_tokens(const Batch& batch) {
  for (auto* list : {&tokens_, &positions_, &chunk_last_rows_, &drawn_rows_, &adapters_, &drawn_adapters_})
    list->clear();
  const bool adapts = std::ranges::any_of(batch.chunks, [](const Chunk& chunk) { return chunk.adapter != kNoAdapter; });
  for (const Chunk& chunk : batch.chunks) {
    tokens_.insert(tokens_.end(), chunk.tokens.begin(), chunk.tokens.end());
    for (int position = chunk.position; position < chunk.end(); ++position) positions_.push_back(position);
    chunk_last_rows_.push_back(static_cast<int>(tokens_.size()) - 1);
    if (adapts) adapters_.resize(tokens_.size(), chunk.adapter);
  }
  for (const Draw& draw : batch.draws) {
    drawn_rows_.push_back(chunk_last_rows_[draw.chunk] - draw.back);
    if (adapts) drawn_adapters_.push_back(batch.chunks[draw.chunk].adapter);
  }
  PAGODA_CHECK(std::ssize(tokens_) <= rows_.hidden.count && std::ssize(drawn_rows_) <= rows_.logits.count);
}

void Model::read_states(const Batch& batch, std::vector<float>& states) {
  states.clear();
  const size_t width = architecture_.hidden;
  int row = 0;
  for (const Chunk& chunk : batch.chunks) {
    const size_t count = chunk.tokens.size();
    if (chunk.wants_states) {
      std::vector<float> padded(count * rows_.hidden.stride);
      backend_.download(rows_.hidden[row], padded);
      for (size_t i = 0; i < count; ++i)
        std::copy_n(&padded[i * rows_.hidden.stride], width, std::back_inserter(states));
    }
    row += static_cast<int>(count);
  }
}

std::vector<float> Model::logits(int draw) const {
  std::vector<float> values(rows_.logits.width);
  backend_.download(rows_.logits[draw], values);
  return values;
}

}  // namespace pagoda
