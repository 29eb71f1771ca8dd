#include "kernels/reference/reference_cache.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "kernels/reference/plain_math.h"

namespace pagoda::reference {
namespace {

class PlainArena final : public PageArena {
 public:
  explicit PlainArena(const ArenaShape& shape) : shape_(shape) {}

  const ArenaShape& shape() const override { return shape_; }
  std::shared_ptr<std::byte[]> allocate_host(size_t /*bytes*/) override { throw no_bytes(); }
  void read(PageId /*page*/, std::span<std::byte> /*to*/) override { throw no_bytes(); }
  void write(PageId /*page*/, std::span<const std::byte> /*from*/) override { throw no_bytes(); }
  void wait() override {}

  // By the layer's place in the page. It holds all heads' keys, then their values.
  std::map<int, Vector>& slot(PageId page, int token) { return pages_[page][token]; }

 private:
  static Error no_bytes() { return Error("the reference backend's pages have no bytes to move"); }

  ArenaShape shape_;
  std::map<PageId, std::array<std::map<int, Vector>, kPageTokens>> pages_;
};

class PlainCache final : public KvCache {
 public:
  PlainCache(const CacheSpec& spec, PlainArena& arena) : spec_(spec), shape_(spec.shape), arena_(arena) {}

  void begin_step(const Batch& batch) override {
    for (const PageCopy& copy : batch.copies) {
      for (int token = 0; token < copy.tokens; ++token) arena_.slot(copy.to, token) = arena_.slot(copy.from, token);
    }
    all_.clear();
    drawn_.clear();
    std::vector<Token> lasts;
    for (const Chunk& chunk : batch.chunks) {
      for (int at = chunk.position; at < chunk.end(); ++at) all_.push_back({static_cast<int>(all_.size()), at, &chunk});
      lasts.push_back(all_.back());
    }
    for (const Draw& draw : batch.draws) drawn_.push_back(lasts[draw.chunk]);
  }

  void store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) override {
    for (const Token& token : all_) {
      float* row = qkv[token.row];
      for (int head = 0; head < shape_.heads + shape_.kv_heads; ++head) {
        float* values = row + head * shape_.head_dim;
        std::ranges::copy(normalized(values, shape_.head_dim, head < shape_.heads ? query_norm : key_norm), values);
        rotate(spec_.ropes[spec_.layers[layer].rope], values, token.position);
      }
      slot(layer, token, token.position).assign(row + shape_.heads * shape_.head_dim, row + qkv.width);
    }
  }

  void attend(int layer, Rows qkv, Queries queries, Rows out) override {
    for (int row = 0; row < out.count; ++row) {
      const Token& token = (queries == Queries::kAll ? all_ : drawn_)[row];
      for (int head = 0; head < shape_.heads; ++head) {
        attend_head(layer, token, head, qkv[token.row] + head * shape_.head_dim, out[row] + head * shape_.head_dim);
      }
    }
  }

 private:
  struct Token {
    int row;
    int position;
    const Chunk* chunk;
  };

  Vector& slot(int layer, const Token& token, int position) const {
    const LayerAttention& attention = spec_.layers[layer];
    const PageId page = token.chunk->table_of(attention.group)[position / kPageTokens];
    return arena_.slot(page, position % kPageTokens)[attention.place];
  }

  static void rotate(const Rope& rope, float* head, int position) {
    const size_t pairs = rope.frequencies.size();
    for (size_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(position) * rope.frequencies[pair];
      float& x = head[rope.interleaved ? 2 * pair : pair];
      float& y = head[rope.interleaved ? 2 * pair + 1 : pairs + pair];
      std::tie(x, y) = std::pair((x * std::cos(angle) - y * std::sin(angle)) * rope.magnitude,
                                 (x * std::sin(angle) + y * std::cos(angle)) * rope.magnitude);
    }
  }

  void attend_head(int layer, const Token& token, int head, const float* query, float* out) const {
    const size_t size = shape_.head_dim;
    std::vector<const float*> keys;
    std::vector<double> scores;
    const LayerAttention& attention = spec_.layers[layer];
    const int first = attention.window == 0 ? 0 : std::max(0, token.position - attention.window + 1);
    for (int at = first; at <= token.position; ++at) {
      keys.push_back(&slot(layer, token, at).at(head / (shape_.heads / shape_.kv_heads) * size));
      scores.push_back(dot({query, size}, keys.back()) * spec_.score_scale);
    }
    if (!attention.sinks.empty()) scores.push_back(attention.sinks[head]);
    const double max = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - max);
    for (size_t i = 0; i < size; ++i) {
      double sum = 0;
      for (size_t at = 0; at < keys.size(); ++at) sum += scores[at] * keys[at][shape_.kv_heads * size + i];
      out[i] = static_cast<float>(sum / total);
    }
  }

  CacheSpec spec_;
  AttentionShape shape_;
  PlainArena& arena_;
  std::vector<Token> all_;
  std::vector<Token> drawn_;
};

}  // namespace

std::unique_ptr<PageArena> make_arena(const ArenaShape& shape) { return std::make_unique<PlainArena>(shape); }

std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, PageArena& arena) {
  return std::make_unique<PlainCache>(spec, static_cast<PlainArena&>(arena));
}

}  // namespace pagoda::reference
