#include <deque>

#include "support/backends.h"

namespace pagoda {
namespace {

using Floats = std::vector<float>;

constexpr int kInputs = 96, kOutputs = 112;

// A matrix of three parts whose stripes do not line up with the updates, and adapters that each change some of it.
// Adapter 2 changes nothing, and neither does 4.
class Adapters : public test::BackendTest {
 protected:
  TensorView tensor(DType type, int rows, int columns) {
    return stored.emplace_back(type, rows, columns, random).view();
  }

  LowRank update(int adapter, int first_output, int outputs, int rank, DType type, float scale) {
    return {adapter, first_output, tensor(type, rank, kInputs), tensor(type, outputs, rank), scale};
  }

  std::vector<TensorView> parts(DType type) {
    return {tensor(type, 48, kInputs), tensor(type, 16, kInputs), tensor(type, 48, kInputs)};
  }

  std::vector<LowRank> updates() {
    return {update(0, 0, 48, 8, DType::kF32, 20), update(3, 0, kOutputs, 37, DType::kF16, -5),
            update(0, 64, 48, 3, DType::kBF16, 30), update(1, 16, 32, 1, DType::kF32, 40),
            update(1, 48, 64, 16, DType::kBF16, 10)};
  }

  static std::vector<int> mixed_adapters(int tokens) {
    std::vector<int> adapters(tokens);
    for (int token = 0; token < tokens; ++token) adapters[token] = token < 20 ? (token + 1) % 6 - 1 : token / 90 % 4;
    return adapters;
  }

  Floats project(Backend& on, const Linear& linear, std::span<const float> in, std::span<const int> adapters) const {
    const DeviceRows rows(on, in, kInputs), out(on, Floats(in.size() / kInputs * kOutputs, 0.1), kOutputs);
    on.use_adapters(adapters);
    on.project(rows, {NormKind::kRms, 1e-6, upload(on, scales)}, linear, out, Write::kAdd);
    return out.values();
  }

  Linear load(Backend& on, std::span<const TensorView> weights, std::span<const LowRank> changes) const {
    return {on.load_matrix(weights), upload(on, bias), changes.empty() ? nullptr : on.load_updates(changes)};
  }

  std::deque<RandomTensor> stored;
  Floats scales = random_floats(kInputs, random, 1, 0.3), bias = random_floats(kOutputs, random, 0, 0.1);
};
TEST_ON_ALL_BACKENDS(Adapters);

TEST_P(Adapters, EachRowGetsItsOwnAsInTheTwin) {
  const auto changes = updates();
  for (const DType type : {DType::kF16, DType::kQ8_0}) {
    const auto weights = parts(type);
    const Linear ours = load(*backend, weights, changes), twin = load(*reference, weights, changes);
    for (const int tokens : {1, 16, 130}) {
      const Floats in = random_floats(tokens * kInputs, random);
      const Floats expected = project(*reference, twin, in, mixed_adapters(tokens));
      EXPECT_LT(relative_error(project(*backend, ours, in, mixed_adapters(tokens)), expected),
                is_quantized(type) ? 0.05 : 2e-3 + 2 * GetParam().weight_error)
          << info(type).name << " × " << tokens;
      EXPECT_GT(relative_error(project(*reference, twin, in, {}), expected), 0.3);
    }
  }
}

TEST_P(Adapters, ChangeTheGateOrTheUpOrBothBeforeTheActivation) {
  const auto gate = parts(DType::kF16), up = parts(DType::kF16);
  const std::vector<LowRank> gate_changes = updates(), up_changes = updates(), none;
  for (const int tokens : {9, 70}) {
    const Floats in = random_floats(tokens * kInputs, random);
    for (const int changed : {1, 2, 3}) {
      const auto run = [&](Backend& on) {
        const DeviceRows out(on, tokens, kOutputs);
        const std::vector<int> adapters = mixed_adapters(tokens);
        on.use_adapters(adapters);
        on.activate(DeviceRows(on, in, kInputs), Norm{}, load(on, gate, changed & 1 ? gate_changes : none),
                    load(on, up, changed & 2 ? up_changes : none), Activation::kSilu, out);
        return out.values();
      };
      EXPECT_LT(relative_error(run(*backend), run(*reference)), 0.01 + 5 * GetParam().weight_error) << changed;
    }
  }
}

TEST_P(Adapters, GiveARowTheSameResultInAnyBatchOnAnyThreads) {
  constexpr int kTokens = 1100;  // two bands
  const auto changes = updates();
  const auto weights = parts(DType::kF16);
  const Floats in = random_floats(kTokens * kInputs, random);
  const std::vector<int> adapters = mixed_adapters(kTokens);
  const Floats together = project(*backend, load(*backend, weights, changes), in, adapters);
  const auto single = make_backend(1);
  const Linear linear = load(*single, weights, changes);
  for (const auto& [first, count] : {std::pair(0, 1), {1, 7}, {5, 1}, {545, 15}, {kTokens - 3, 3}}) {
    const Floats apart = project(*single, linear, std::span(in).subspan(first * kInputs, count * kInputs),
                                 std::span(adapters).subspan(first, count));
    EXPECT_LE(relative_error(apart, std::span(together).subspan(first * kOutputs, count * kOutputs)),
              GetParam().batch_error);
  }
}

TEST_P(Adapters, LeaveRowsAloneOnceTheListIsEmpty) {
  const auto weights = parts(DType::kQ4_0);
  const Linear adapted = load(*backend, weights, updates());
  const Floats in = random_floats(6 * kInputs, random), plain = project(*backend, load(*backend, weights, {}), in, {});
  EXPECT_NE(project(*backend, adapted, in, mixed_adapters(6)), plain);
  EXPECT_EQ(project(*backend, adapted, in, {}), plain);
}

TEST_P(Adapters, KeepValuesFarOutsideTheRangeOfF16) {
  const Floats down = random_floats(4 * kInputs, random, 0, 1e5), up = random_floats(kOutputs * 4, random, 0, 1e-9);
  const LowRank change{0,
                       0,
                       {DType::kF32, 4, kInputs, reinterpret_cast<const std::byte*>(down.data())},
                       {DType::kF32, kOutputs, 4, reinterpret_cast<const std::byte*>(up.data())},
                       1000};
  const auto weights = parts(DType::kF16);
  const Floats in = random_floats(2 * kInputs, random);
  const auto run = [&](Backend& on) { return project(on, load(on, weights, {&change, 1}), in, std::vector{0, 0}); };
  EXPECT_LT(relative_error(run(*backend), run(*reference)), 3e-3 + 2 * GetParam().weight_error);
}

}  // namespace
}  // namespace pagoda
