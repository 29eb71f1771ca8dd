#include "kernels/cpu/cpu_cache.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/cpu/attender.h"
#include "kernels/cpu/cpu_arena.h"

namespace pagoda::cpu {
namespace {

AttentionKernels kernels_for(InstructionSet set) {
  if (set == InstructionSet::kAvx2) return avx2::attention_kernels();
  if (set == InstructionSet::kAvx2Vnni) return avx2_vnni::attention_kernels();
  return avx512::attention_kernels();
}

class CpuCache final : public KvCache {
 public:
  CpuCache(CacheSpec spec, CpuArena& arena, InstructionSet set, ThreadPool& pool)
      : spec_(std::move(spec)),
        arena_(arena),
        kernels_(kernels_for(set)),
        pool_(pool),
        attender_(spec_.shape, spec_.score_scale, kernels_, pool),
        turns_(spec_.ropes.begin(), spec_.ropes.end()),
        query_norms_(spec_.layers.size()),
        groups_(std::ranges::max(spec_.layers, {}, &LayerAttention::group).group + 1) {
    arena.get_ready();
    for (LayerAttention& layer : spec_.layers) add_heads(layer);
    for (size_t head = 0; head < heads_.size(); ++head) {
      heads_[head].next_pages = heads_[(head + 1) % heads_.size()].pages;
    }
  }

  void begin_step(const Batch& batch) override {
    for (const PageCopy& copy : batch.copies) arena_.copy(copy.from, copy.to);
    batch_ = &batch;
    list_tokens();
    for (size_t group = 0; group < groups_.size(); ++group) list_pages(static_cast<int>(group));

    const int end = positions_.empty() ? 0 : std::ranges::max(positions_) + 1;
    for (TurnTable& table : turns_) table.reserve(positions_.size(), end);
    pool_.run(static_cast<int>(positions_.size()), [&](int token, int /*thread*/) {
      for (TurnTable& table : turns_) table.set_token(token, positions_[token]);
    });
  }

  // Queries are left as they are until they are read for attention.
  void store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) override {
    query_norms_[layer] = query_norm;
    const int kv_heads = spec_.shape.kv_heads;
    pool_.run(static_cast<int>(run_starts_.size() - 1) * kv_heads,
              [&](int task, int /*thread*/) { store_run(layer, task / kv_heads, task % kv_heads, qkv, key_norm); });
  }

  void attend(int layer, Rows qkv, Queries queries, Rows out) override {
    const LayerAttention& attention = spec_.layers[layer];
    Group& group = groups_[attention.group];
    if (group.planned != queries) group.plan.make(*batch_, queries, attention, attender_.max_team_queries());
    group.planned = queries;
    attender_.attend(
        {heads_of(layer), attention.sinks, query_norms_[layer], turns_[attention.rope], group.plan, qkv, out});
  }

 private:
  // The step, as one group of layers sees it.
  struct Group {
    std::vector<PageId> pages;  // of each token
    AttentionPlan plan;
    std::optional<Queries> planned;
  };

  void add_heads(LayerAttention& layer) {
    const int head_dim = spec_.shape.head_dim, kv_heads = spec_.shape.kv_heads;
    const size_t bytes = head_bytes(head_dim, spec_.types);
    PAGODA_CHECK(arena_.shape().slice_bytes % bytes == 0);
    PAGODA_CHECK((layer.place + 1) * kv_heads * bytes <= arena_.shape().page_bytes);

    KeyProfile& keys = layer.keys;
    const bool profiled = is_quantized(spec_.types.keys);
    if (profiled && keys.balance.empty()) {
      keys.first = keys.mean = std::vector<float>(kv_heads * head_dim);
      keys.balance.assign(kv_heads * head_dim, 1);
    }
    for (int head = 0; head < kv_heads; ++head) {
      const auto part = [&](const std::vector<float>& all) { return profiled ? &all[head * head_dim] : nullptr; };
      heads_.push_back({.pages = arena_.column((layer.place * kv_heads + head) * bytes),
                        .head_dim = head_dim,
                        .types = spec_.types,
                        .first = part(keys.first),
                        .mean = part(keys.mean),
                        .balance = part(keys.balance)});
    }
  }

  std::span<const KvHead> heads_of(int layer) const {
    return std::span(heads_).subspan(layer * spec_.shape.kv_heads, spec_.shape.kv_heads);
  }

  // Cuts the tokens into runs to store, of a page's worth or so. No page is in two of them.
  void list_tokens() {
    positions_.clear();
    run_starts_.assign(1, 0);
    for (const Chunk& chunk : batch_->chunks) {
      for (int position = chunk.position; position < chunk.end(); ++position) {
        const int token = static_cast<int>(positions_.size());
        const bool new_page = position == chunk.position || position % kPageTokens == 0;
        if (new_page && token - run_starts_.back() >= kPageTokens) run_starts_.push_back(token);
        positions_.push_back(position);
      }
    }
    run_starts_.push_back(static_cast<int>(positions_.size()));
  }

  void list_pages(int index) {
    Group& group = groups_[index];
    group.planned.reset();
    group.pages.clear();
    for (const Chunk& chunk : batch_->chunks) {
      const std::span<const PageId> table = chunk.table_of(index);
      for (int position = chunk.position; position < chunk.end(); ++position) {
        arena_.reach(group.pages.emplace_back(table[position / kPageTokens]));
      }
    }
  }

  // Meanwhile it fetches the rows and the page for the next head, which is most likely this thread's next task.
  void store_run(int layer, int run, int kv_head, Rows qkv, const Norm& key_norm) {
    const AttentionShape& shape = spec_.shape;
    const KvHead& head = heads_of(layer)[kv_head];
    const TurnTable& turns = turns_[spec_.layers[layer].rope];
    const std::vector<PageId>& pages = groups_[spec_.layers[layer].group].pages;
    const size_t slot_bytes = head_bytes(shape.head_dim, spec_.types) / kPageTokens;
    for (int token = run_starts_[run]; token < run_starts_[run + 1]; ++token) {
      const int position = positions_[token];
      const float* key = qkv[token] + (shape.heads + kv_head) * shape.head_dim;
      const float* value = key + shape.kv_heads * shape.head_dim;
      if (kv_head + 1 < shape.kv_heads) {
        for (const float* source : {key, value}) prefetch(source + shape.head_dim, shape.head_dim * sizeof(float));
        prefetch(head.next_pages[pages[token]] + position % kPageTokens * slot_bytes, slot_bytes);
      }
      kernels_.store_token(head, {key, key_norm, turns.of_token(token)}, value,
                           turns.of_span(position / kSegmentTokens), pages[token], position);
    }
  }

  CacheSpec spec_;
  CpuArena& arena_;
  AttentionKernels kernels_;
  ThreadPool& pool_;
  Attender attender_;
  std::vector<KvHead> heads_;     // layer after layer
  std::vector<TurnTable> turns_;  // one a rope

  const Batch* batch_ = nullptr;
  std::vector<int> positions_;     // of its tokens
  std::vector<int> run_starts_;    // and the end of the last
  std::vector<Norm> query_norms_;  // one a layer
  std::vector<Group> groups_;
};

}  // namespace

std::unique_ptr<KvCache> make_cpu_cache(const CacheSpec& spec, PageArena& arena, InstructionSet set, ThreadPool& pool) {
  return std::make_unique<CpuCache>(spec, static_cast<CpuArena&>(arena), set, pool);
}

}  // namespace pagoda::cpu
