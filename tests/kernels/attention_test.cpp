#include "support/cache_rig.h"

namespace pagoda::test {
namespace {

using enum CacheType;

class Attention : public CacheTest {};
TEST_ON_ALL_BACKENDS(Attention);

TEST_P(Attention, EqualsTheTwinOnMixedBatchesForEveryHeadLayout) {
  const Table first = extend({}, 10), second = extend({}, 3);
  const auto steps = [&](Layer& layer) {
    Floats out = layer.step({{&first, 0, 70}, {&second, 0, 33, 1}});
    append(out, layer.step({{&second, 33, 1, 1}, {&first, 70, 81}}));
    append(out, layer.step({{&second, 34, 3, 1}, {&first, 151, 2}}, {}, Queries::kDrawn));
    return out;
  };
  for (LayerSetup setup : {LayerSetup{2, 2, 64}, {4, 2, 128}, {7, 1, 80}, {6, 2, 16}, {2, 1, 256}, {20, 1, 32}}) {
    setup.interleaved = setup.heads > 4;
    EXPECT_LT(error_from_twin(setup, steps), tolerance()) << setup.heads << "×" << setup.head_dim;
  }
}

TEST_P(Attention, EqualsTheTwinAcrossSegmentsWithSharedAndCopiedPages) {
  const Table trunk = extend({}, 70);
  const Table early = extend({trunk.begin(), trunk.begin() + 5}, 2), late = extend({trunk.begin(), trunk.end() - 1}, 1);
  const auto steps = [&](Layer& layer) {
    layer.step({{&trunk, 0, 1110}}, {}, Queries::kDrawn);
    return layer.step({{&late, 1107, 2, 1}, {&early, 80, 20, 2}, {&trunk, 1110, 1}}, {{trunk[69], late[69], 3}});
  };
  for (const int window : {0, 50, 700}) {
    EXPECT_LT(error_from_twin({4, 2, 32, {}, window}, steps), tolerance()) << window;
  }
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
  const auto steps = [&](Layer& layer) {
    layer.step({{&branch, 0, 29 * kPageTokens}}, {}, Queries::kDrawn);
    Floats out = layer.step(own);
    append(out, layer.step(decoding));
    return out;
  };
  for (const auto& [head_dim, window] : {std::pair(64, 0), {128, 0}, {256, 0}, {64, 210}}) {
    EXPECT_LT(error_from_twin({7, 1, head_dim, {}, window}, steps), tolerance()) << head_dim << " " << window;
  }
}

TEST_P(Attention, SeesExactlyItsWindow) {
  const Table table = extend({}, 14);
  const auto steps = [&](Layer& layer) {
    Floats out = layer.step({{&table, 0, 100}});
    append(out, layer.step({{&table, 100, 90}}));
    for (int position = 190; position < 195; ++position) append(out, layer.step({{&table, position, 1}}));
    return out;
  };
  for (const int window : {1, 5, 16, 17, 64, 128}) {
    EXPECT_LT(error_from_twin({4, 2, 32, {}, window}, steps), tolerance()) << window;
  }
}

TEST_P(Attention, CountsEachHeadsSinkOnce) {
  const Table table = extend({}, 40);
  const auto steps = [&](Layer& layer) {
    Floats out = layer.step({{&table, 0, 40}});
    layer.step({{&table, 40, 560}}, {}, Queries::kDrawn);
    append(out, layer.step({{&table, 600, 1}}));
    return out;
  };
  for (const int window : {0, 128}) {
    const LayerSetup setup{.heads = 4, .kv_heads = 2, .head_dim = 32, .window = window, .sinks = {6, -200, 1, 200}};
    EXPECT_LT(error_from_twin(setup, steps), tolerance()) << window;
  }
}

TEST_P(Attention, MakesCopiesInOrder) {
  const Table first = extend({}, 1), second = extend({}, 1), third = extend({}, 1);
  const auto steps = [&](Layer& layer) {
    layer.step({{&first, 0, 9}, {&second, 0, 12, 1}});
    return layer.step({{&third, 11, 1}, {&second, 7, 1}}, {{second[0], third[0], 11}, {first[0], second[0], 7}});
  };
  for (const CacheTypes types : {CacheTypes{}, {kQ8_0, kQ8_0}}) {
    EXPECT_LT(error_from_twin({3, 3, 48, types}, steps), tolerance(types));
  }
}

TEST_P(Attention, GivesTheSameResultHoweverTheWorkIsCut) {
  constexpr int kLength = 1100, kWidth = 6 * 64;
  const Table table = extend({}, 69), twin = extend({table.begin(), table.begin() + 41}, 28);
  const KeyProfile keys{random_floats(128, random), random_floats(128, random), random_floats(128, random, 1, 0.1)};
  for (const auto& [threads, types, window] :
       {std::tuple(1, CacheTypes{}, 0), {4, {kBF16, kQ5_0}, 0}, {4, {kQ8_0, kQ4_0}, 600}, {2, {kQ4_0, kQ8_0}, 0}}) {
    const LayerSetup setup{.heads = 6, .kv_heads = 2, .head_dim = 64, .types = types, .window = window, .keys = keys};
    const Floats whole = Layer(*backend, setup).step({{&table, 0, kLength}});
    const double allowed = GetParam().batch_error * tolerance(types) / tolerance();
    const auto other = make_backend(threads);
    Layer layer(*other, setup);
    for (int position = 0, count = 0; position < kLength; position += count) {
      count = std::min<int>(kLength - position, random() % 2 ? 1 : 1 + random() % 120);
      std::vector<Piece> pieces{{&table, position, count}};
      const int own = std::max(position, 41 * kPageTokens);  // where the twin no longer shares pages
      if (own < position + count) pieces.push_back({&twin, own, position + count - own, 1});
      const Floats part = layer.step(pieces);
      const auto expected = std::span(whole).subspan(position * kWidth, count * kWidth);
      ASSERT_LE(relative_error(std::span(part).first(count * kWidth), expected), allowed) << position;
    }
    const Floats last = layer.step({{&table, 1000, 100}}, {}, Queries::kDrawn);
    EXPECT_LE(relative_error(last, std::span(whole).last(kWidth)), allowed);
  }
}

TEST_P(Attention, StaysFiniteOnHugeAndTinyProjections) {
  const Table table = extend({}, 7);
  for (const CacheTypeInfo& type : kCacheTypes) {
    for (const float scale : {1e5F, 1e-30F, 0.0F}) {
      LayerSetup setup{1, 1, 16, {type.type, type.type}};
      setup.shape_row = [scale](float* row) { std::for_each_n(row, 48, [scale](float& value) { value *= scale; }); };
      for (const float value : Layer(*backend, setup).step({{&table, 0, 100}})) {
        ASSERT_LE(std::abs(value), 6 * scale + 1e-4) << type.name;
      }
    }
  }
}

}  // namespace
}  // namespace pagoda::test
