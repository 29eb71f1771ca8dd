#include <numeric>

#include "support/backends.h"

namespace pagoda {
namespace {

using Floats = std::vector<float>;
using Table = std::vector<PageId>;

constexpr int kPages = 256;
constexpr double kF16Cache = 0.02;  // the error that 16-bit keys and values may cause

// Tokens of one sequence. A token's projections depend on its position and on `text` alone.
struct Piece {
  const Table* table;
  int position;
  int count;
  int text = 0;
};

// The second of two layers of a cache, on one backend.
class Layer {
 public:
  Layer(Backend& backend, int heads, int kv_heads, int head_dim, bool interleaved = false)
      : backend_(backend), out_width_(heads * head_dim), width_((heads + 2 * kv_heads) * head_dim) {
    Rope rope{.magnitude = 1.1F, .interleaved = interleaved};
    for (int pair = 0; pair < head_dim / 2; ++pair) rope.frequencies.push_back(std::pow(1e4F, -2.0F * pair / head_dim));
    cache_ = backend.make_cache({2, heads, kv_heads, head_dim}, rope, kPages);
    std::mt19937 random(1);
    norm_ = {NormKind::kRms, 1e-6, upload(backend, random_floats(head_dim, random, 1, 0.2))};
  }

  Floats step(const std::vector<Piece>& pieces, std::vector<PageCopy> copies = {}, Queries queries = Queries::kAll) {
    const std::vector<TokenId> tokens(kPages * kPageTokens);
    Batch batch{.copies = std::move(copies)};
    Floats projections;
    for (const Piece& piece : pieces) {
      batch.draws.push_back({.chunk = static_cast<int>(batch.chunks.size())});
      batch.chunks.push_back({std::span(tokens).first(piece.count), piece.position, *piece.table});
      for (int position = piece.position; position < piece.position + piece.count; ++position) {
        std::mt19937 random(piece.text * 10'000 + position);
        std::ranges::copy(random_floats(width_, random), std::back_inserter(projections));
      }
    }
    const DeviceRows qkv(backend_, projections, width_);
    const DeviceRows out(backend_, queries == Queries::kAll ? Rows(qkv).count : std::ssize(pieces), out_width_);
    cache_->begin_step(batch);
    cache_->store(1, qkv, norm_, norm_);
    cache_->attend(1, qkv, queries, out);
    return out.values();
  }

 private:
  Backend& backend_;
  int out_width_;
  int width_;
  std::unique_ptr<KvCache> cache_;
  Norm norm_;
};

class Attention : public test::BackendTest {
 protected:
  Attention() {
    for (int page = 0; page < kPages; ++page) free_.push_back(static_cast<PageId>(page));
    std::ranges::shuffle(free_, random);
  }

  Table extend(Table table, int pages) {
    table.insert(table.end(), free_.end() - pages, free_.end());
    free_.resize(free_.size() - pages);
    return table;
  }

 private:
  Table free_;
};
TEST_ON_ALL_BACKENDS(Attention);

TEST_P(Attention, EqualsTheTwinOnMixedBatchesForEveryHeadLayout) {
  const Table first = extend({}, 10), second = extend({}, 3);
  for (const auto& [heads, kv_heads, head_dim] :
       {std::tuple(2, 2, 64), {4, 2, 128}, {7, 1, 80}, {6, 2, 16}, {2, 1, 256}, {20, 1, 32}}) {
    const auto run = [&, h = heads, kv = kv_heads, dim = head_dim](Backend& on) {
      Layer layer(on, h, kv, dim, /*interleaved=*/h > 4);
      Floats out = layer.step({{&first, 0, 70}, {&second, 0, 33, 1}});
      std::ranges::copy(layer.step({{&second, 33, 1, 1}, {&first, 70, 81}}), std::back_inserter(out));
      return out;
    };
    EXPECT_LT(relative_error(run(*backend), run(*reference)), kF16Cache) << heads << "/" << kv_heads << "×" << head_dim;
  }
}

TEST_P(Attention, EqualsTheTwinAcrossSegmentsWithSharedAndCopiedPages) {
  const Table trunk = extend({}, 70);
  const Table early = extend({trunk.begin(), trunk.begin() + 5}, 2), late = extend({trunk.begin(), trunk.end() - 1}, 1);
  const auto run = [&](Backend& on) {
    Layer layer(on, 4, 2, 32);
    layer.step({{&trunk, 0, 1110}}, {}, Queries::kDrawn);
    return layer.step({{&late, 1107, 2, 1}, {&early, 80, 20, 2}, {&trunk, 1110, 1}}, {{trunk[69], late[69], 3}});
  };
  EXPECT_LT(relative_error(run(*backend), run(*reference)), kF16Cache);
}

TEST_P(Attention, EqualsTheTwinWhenACrowdDecodesBehindNestedPrefixes) {
  const Table trunk = extend({}, 20), branch = extend(trunk, 9);
  std::vector<Table> tables;
  std::vector<Piece> own, decoding;
  tables.reserve(21);
  for (int i = 0; i < 21; ++i) {
    const Table& table = tables.emplace_back(extend(i < 2 ? branch : trunk, 1));
    const int shared = static_cast<int>(table.size() - 1) * kPageTokens;
    if (i % 4 > 0) own.push_back({&table, shared, i % 4, 1 + i});
    decoding.push_back({&table, shared + i % 4, 1, 1 + i});
  }
  for (const int head_dim : {64, 128, 256}) {
    const auto run = [&](Backend& on) {
      Layer layer(on, 7, 1, head_dim);
      layer.step({{&branch, 0, 29 * kPageTokens}}, {}, Queries::kDrawn);
      Floats out = layer.step(own);
      std::ranges::copy(layer.step(decoding), std::back_inserter(out));
      return out;
    };
    EXPECT_LT(relative_error(run(*backend), run(*reference)), kF16Cache) << head_dim;
  }
}

TEST_P(Attention, MakesCopiesInOrder) {
  const Table first = extend({}, 1), second = extend({}, 1), third = extend({}, 1);
  const auto run = [&](Backend& on) {
    Layer layer(on, 3, 3, 48);
    layer.step({{&first, 0, 9}, {&second, 0, 12, 1}});
    return layer.step({{&third, 11, 1}, {&second, 7, 1}}, {{second[0], third[0], 11}, {first[0], second[0], 7}});
  };
  EXPECT_LT(relative_error(run(*backend), run(*reference)), kF16Cache);
}

TEST_P(Attention, GivesTheSameResultHoweverTheWorkIsCut) {
  constexpr int kLength = 1100, kWidth = 6 * 64;
  const Table table = extend({}, 69), twin = extend({table.begin(), table.begin() + 41}, 28);
  const Floats whole = Layer(*backend, 6, 2, 64).step({{&table, 0, kLength}});
  for (const int threads : {1, 4}) {
    const auto other = make_backend(threads);
    Layer layer(*other, 6, 2, 64);
    for (int position = 0, count = 0; position < kLength; position += count) {
      count = std::min<int>(kLength - position, random() % 2 ? 1 : 1 + random() % 60);
      std::vector<Piece> pieces{{&table, position, count}};
      const int own = std::max(position, 41 * kPageTokens);  // where the twin no longer shares pages
      if (own < position + count) pieces.push_back({&twin, own, position + count - own, 1});
      const Floats part = layer.step(pieces);
      const auto expected = std::span(whole).subspan(position * kWidth, count * kWidth);
      ASSERT_LE(relative_error(std::span(part).first(count * kWidth), expected), GetParam().batch_error) << position;
    }
    const Floats last = layer.step({{&table, 1000, 100}}, {}, Queries::kDrawn);
    EXPECT_LE(relative_error(last, std::span(whole).last(kWidth)), GetParam().batch_error);
  }
}

TEST_P(Attention, StaysFiniteOnHugeScoresAndValues) {
  const Table table = extend({}, 13);
  const std::vector<TokenId> tokens(200);
  const Batch batch{.chunks = {{tokens, 0, table}}};
  const auto cache = backend->make_cache({1, 1, 1, 16}, Rope{}, kPages);
  const DeviceRows qkv(*backend, random_floats(200 * 48, random, 0, 1e5), 48), out(*backend, 200, 16);
  cache->begin_step(batch);
  cache->store(0, qkv, Norm{}, Norm{});
  cache->attend(0, qkv, Queries::kAll, out);
  for (const float value : out.values()) ASSERT_LE(std::abs(value), 65505);
}

}  // namespace
}  // namespace pagoda
