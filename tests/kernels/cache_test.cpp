#include "support/cache_rig.h"

namespace pagoda::test {
namespace {

using enum CacheType;

class Cache : public CacheTest {
 protected:
  double mean_error_of(const LayerSetup& setup, const std::function<Floats(Layer&)>& steps) {
    const auto [actual, expected] = beside_twin(setup, steps);
    return mean_error(actual, expected);
  }

  static std::shared_ptr<std::byte[]> read(PageArena& arena, PageId page) {
    const std::shared_ptr<std::byte[]> bytes = arena.allocate_host(arena.shape().page_bytes);
    arena.read(page, {bytes.get(), arena.shape().page_bytes});
    return bytes;
  }
};
TEST_ON_ALL_BACKENDS(Cache);

TEST_P(Cache, EachTypeIsAsAccurateAsItsBitsAllow) {
  constexpr std::array kErrors{0.001, 0.006, 0.008, 0.05, 0.095};  // of one side alone
  const Table table = extend({}, 6);
  const auto steps = [&](Layer& layer) {
    Floats out = layer.step({{&table, 0, 81}});
    append(out, layer.step({{&table, 81, 1}}));
    return out;
  };
  for (const CacheTypeInfo& type : kCacheTypes) {
    const double error = kErrors[static_cast<int>(type.type)];
    for (const int head_dim : {16, 64, 80, 96, 128, 256}) {
      SCOPED_TRACE(testing::Message() << type.name << " " << head_dim);
      EXPECT_LT(mean_error_of({2, 1, head_dim, {type.type, kF16}}, steps), error);
      EXPECT_LT(mean_error_of({2, 1, head_dim, {kF16, type.type}}, steps), error);
    }
  }
}

TEST_P(Cache, AProfileTakesTheHarmOutOfKeyOutliers) {
  constexpr int kDim = 64, kBiased = 31, kScaled = 7, kPartner = kScaled + kDim / 2;
  const Table table = extend({}, 40);
  const auto steps = [&](Layer& layer) {
    Floats out = layer.step({{&table, 0, 40}});
    layer.step({{&table, 40, 520}}, {}, Queries::kDrawn);
    append(out, layer.step({{&table, 560, 40}}));
    return out;
  };
  LayerSetup setup{.heads = 1, .kv_heads = 1, .head_dim = kDim, .types = {kQ4_0, kF16}, .rope_base = 1e6};
  setup.sinks = {3};
  setup.shape_row = [](float* row) {
    row[kBiased] /= 16;
    row[kDim + kBiased] += 100;
    for (const int channel : {kScaled, kPartner}) row[channel] /= 32, row[kDim + channel] *= 32;
  };
  EXPECT_GT(mean_error_of(setup, steps), 0.5);

  setup.keys = {Floats(kDim), Floats(kDim), Floats(kDim, 1)};
  setup.keys.first[kBiased] = 110;
  setup.keys.mean[kBiased] = 100;
  setup.keys.balance[kScaled] = setup.keys.balance[kPartner] = 32;
  EXPECT_LT(mean_error_of(setup, steps), 0.12);
}

TEST_P(Cache, AWrongProfileCostsOnlyPrecision) {
  const Table table = extend({}, 70);
  const auto steps = [&](Layer& layer) {
    Floats out = layer.step({{&table, 0, 20}});
    layer.step({{&table, 20, 1000}}, {}, Queries::kDrawn);
    append(out, layer.step({{&table, 1020, 10}}));
    append(out, layer.step({{&table, 1030, 1}}));
    return out;
  };
  for (const bool interleaved : {false, true}) {
    LayerSetup setup{.heads = 4, .kv_heads = 2, .head_dim = 48, .types = {kQ8_0, kF16}, .interleaved = interleaved};
    setup.keys = {random_floats(96, random), random_floats(96, random), random_floats(96, random, 1, 0.2)};
    EXPECT_LT(mean_error_of(setup, steps), 0.015);
  }
}

TEST_P(Cache, AFreshPageMayHoldAnyBytes) {
  const Table table = extend({}, 5);
  const auto steps = [&](Layer& layer) {
    Floats out = layer.step({{&table, 0, 67}});
    append(out, layer.step({{&table, 67, 1}}));
    return out;
  };
  for (const CacheTypeInfo& type : kCacheTypes) {
    const LayerSetup setup{4, 2, 32, {type.type, type.type}};
    Layer clean(*backend, setup);
    const Floats expected = steps(clean);
    for (const bool all_ones : {false, true}) {
      Layer layer(*backend, setup);
      const size_t size = layer.arena().shape().page_bytes;
      const auto bytes = layer.arena().allocate_host(size);
      std::generate_n(bytes.get(), size, [&] { return static_cast<std::byte>(all_ones ? 0xFF : random()); });
      for (const PageId page : table) layer.arena().write(page, {bytes.get(), size});
      EXPECT_EQ(relative_error(steps(layer), expected), 0) << type.name;
      layer.arena().wait();
    }
  }
}

TEST_P(Cache, PagesThatWereReadOutGoOnInAnotherArena) {
  const Table here = extend({}, 3), there = extend({}, 3);
  for (const CacheTypes types : {CacheTypes{}, {kQ5_0, kQ4_0}}) {
    Layer source(*backend, {4, 2, 48, types}), target(*backend, {4, 2, 48, types});
    source.step({{&here, 0, 40}});
    for (size_t page = 0; page < here.size(); ++page) {
      const auto bytes = read(source.arena(), here[page]);
      source.arena().wait();
      target.arena().write(there[page], {bytes.get(), source.arena().shape().page_bytes});
      target.arena().wait();
    }
    EXPECT_EQ(relative_error(target.step({{&there, 40, 3}}), source.step({{&here, 40, 3}})), 0);
  }
}

TEST_P(Cache, ModelsOfDifferentShapesShareAnArenaAndReuseEachOthersPages) {
  const Table first = extend({}, 3), second = extend({}, 3);
  for (const CacheTypes types : {CacheTypes{}, {kQ8_0, kQ4_0}}) {
    const LayerSetup narrow{6, 3, 32, types}, wide{2, 2, 48, types};
    const size_t slice_bytes = head_bytes(96, types);
    const std::shared_ptr<PageArena> arena = backend->make_arena({2 * kPages, 3 * slice_bytes, slice_bytes});
    Layer a(*backend, narrow, arena), b(*backend, wide, arena), a_alone(*backend, narrow), b_alone(*backend, wide);
    const auto expect_same = [](Layer& shared, Layer& alone, const Piece& piece) {
      EXPECT_EQ(relative_error(shared.step({piece}), alone.step({piece})), 0);
    };
    expect_same(a, a_alone, {&first, 0, 40});
    expect_same(b, b_alone, {&second, 0, 40});
    expect_same(a, a_alone, {&first, 40, 2});
    expect_same(b, b_alone, {&first, 0, 21, 1});
    expect_same(b, b_alone, {&second, 40, 1});
  }
}

}  // namespace
}  // namespace pagoda::test
