// One layer of a KV cache, fed with seeded projections, for the tests that all backends share.
#pragma once

#include <numeric>

#include "base/units.h"
#include "support/backends.h"

namespace pagoda::test {

using Floats = std::vector<float>;
using Table = std::vector<PageId>;

inline constexpr int kPages = 256;  // that tables may name; the rig's other group has as many again

// The error that a cache's rounding may cause.
inline double tolerance(CacheTypes types = {}) {
  constexpr std::array kErrors{0.02, 0.15, 0.15, 1.0, 1.6};
  return std::max(kErrors[static_cast<int>(types.keys)], kErrors[static_cast<int>(types.values)]);
}

// The root mean square of the differences, as a share of that of the expected values.
inline double mean_error(const Floats& actual, const Floats& expected) {
  const auto square_of_difference = [](double a, double b) { return (a - b) * (a - b); };
  const double errors =
      std::transform_reduce(actual.begin(), actual.end(), expected.begin(), 0.0, std::plus(), square_of_difference);
  return std::sqrt(errors / std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0));
}

inline void append(Floats& all, const Floats& more) { all.insert(all.end(), more.begin(), more.end()); }

// Tokens of one sequence. A token's projections depend on its position and on `text` alone.
struct Piece {
  const Table* table;
  int position;
  int count;
  int text = 0;
};

struct LayerSetup {
  int heads;
  int kv_heads;
  int head_dim;
  CacheTypes types;
  int window = 0;
  bool interleaved = false;
  float rope_base = 1e4;
  Floats sinks;
  KeyProfile keys;
  std::function<void(float* row)> shape_row;  // if given, it takes the place of the norms

  ArenaShape arena() const {
    return {2 * kPages, 2 * kv_heads * head_bytes(head_dim, types), head_bytes(head_dim, types)};
  }
};

// The last of three layers: the second in the second group's pages, with the second rope. The other two are written
// with other values, which must not reach it.
class Layer {
 public:
  Layer(Backend& backend, const LayerSetup& setup) : Layer(backend, setup, backend.make_arena(setup.arena())) {}

  Layer(Backend& backend, const LayerSetup& setup, std::shared_ptr<PageArena> arena)
      : backend_(backend), setup_(setup), arena_(std::move(arena)) {
    Rope rope{.magnitude = 1.1F, .interleaved = setup.interleaved};
    for (int pair = 0; pair < setup.head_dim / 2; ++pair) {
      rope.frequencies.push_back(std::pow(setup.rope_base, -2.0F * pair / setup.head_dim));
    }
    const LayerAttention last{1, 1, setup.window, 1, setup.sinks, setup.keys};
    cache_ = backend.make_cache({{3, setup.heads, setup.kv_heads, setup.head_dim},
                                 setup.types,
                                 0.9F / std::sqrt(static_cast<float>(setup.head_dim)),
                                 {Rope{}, rope},
                                 {{}, {.group = 1, .window = setup.window}, last}},
                                *arena_);
    std::mt19937 random(1);
    if (!setup.shape_row)
      norm_ = {NormKind::kRms, 1e-6, upload(backend, random_floats(setup.head_dim, random, 1, 0.2))};
  }

  PageArena& arena() { return *arena_; }

  Floats step(const std::vector<Piece>& pieces, std::vector<PageCopy> copies = {}, Queries queries = Queries::kAll) {
    const std::vector<TokenId> tokens(kPages * kPageTokens);
    Batch batch{.copies = std::move(copies)};
    std::vector<Table> tables;
    Floats projections;
    for (const Piece& piece : pieces) {
      batch.draws.insert(batch.draws.begin(), {.chunk = static_cast<int>(batch.chunks.size())});
      const Table& table = tables.emplace_back(both_tables(piece));
      batch.chunks.push_back({std::span(tokens).first(piece.count), piece.position, table, 2});
      for (int i = 0; i < piece.count; ++i) append(projections, row_at(piece.position + i, piece.text));
    }
    const DeviceRows qkv(backend_, projections, width());
    const DeviceRows other(backend_, Floats(projections.size(), 3), width());
    const DeviceRows out(backend_, queries == Queries::kAll ? Rows(qkv).count : std::ssize(pieces),
                         setup_.heads * setup_.head_dim);
    cache_->begin_step(batch);
    cache_->store(2, qkv, norm_, norm_);
    for (const int layer : {0, 1}) cache_->store(layer, other, norm_, norm_);
    cache_->attend(2, qkv, queries, out);
    return out.values();
  }

 private:
  int width() const { return (setup_.heads + 2 * setup_.kv_heads) * setup_.head_dim; }

  Floats row_at(int position, int text) const {
    std::mt19937 random(text * 10'000 + position);
    Floats row = random_floats(width(), random);
    if (setup_.shape_row) setup_.shape_row(row.data());
    return row;
  }

  // Only the pages that the piece can see are there.
  Table both_tables(const Piece& piece) const {
    const int length = static_cast<int>(piece.table->size());
    const int first = setup_.window == 0 ? 0 : std::max(0, piece.position - setup_.window + 1) / kPageTokens;
    Table tables(2 * length, kNoPage);
    for (int page = 0; page < ceil_div(piece.position + piece.count, kPageTokens); ++page) {
      tables[page] = static_cast<PageId>(index_of((*piece.table)[page]) + kPages);
      if (page >= first) tables[length + page] = (*piece.table)[page];
    }
    return tables;
  }

  Backend& backend_;
  LayerSetup setup_;
  std::shared_ptr<PageArena> arena_;
  std::unique_ptr<KvCache> cache_;
  Norm norm_;
};

// Hands out pages in a random order.
class CacheTest : public BackendTest {
 protected:
  CacheTest() {
    for (int page = 0; page < kPages; ++page) free_.push_back(static_cast<PageId>(page));
    std::ranges::shuffle(free_, random);
  }

  Table extend(Table table, int pages) {
    table.insert(table.end(), free_.end() - pages, free_.end());
    free_.resize(free_.size() - pages);
    return table;
  }

  // Runs `steps` on a layer of this backend and on one of the twin, and gives what each returned.
  std::pair<Floats, Floats> beside_twin(const LayerSetup& setup, const std::function<Floats(Layer&)>& steps) {
    Layer layer(*backend, setup), twin(*reference, setup);
    return {steps(layer), steps(twin)};
  }

  double error_from_twin(const LayerSetup& setup, const std::function<Floats(Layer&)>& steps) {
    const auto [actual, expected] = beside_twin(setup, steps);
    return relative_error(actual, expected);
  }

 private:
  Table free_;
};

}  // namespace pagoda::test
