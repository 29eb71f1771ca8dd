#include <numeric>

#include "support/backends.h"

namespace pagoda {
namespace {

using Floats = std::vector<float>;

constexpr int kColumns = 512;
constexpr double kRoundedInputs = 0.05;  // the error that 8-bit inputs may cause

class Products : public test::BackendTest {
 protected:
  // Whole numbers that reach 127 in every block, so that no kernel loses anything in rounding them.
  Floats exact_inputs(int tokens) {
    Floats values(tokens * kColumns);
    for (size_t i = 0; i < values.size(); ++i) values[i] = i % 32 == 5 ? 127 : static_cast<int>(random() % 255) - 127;
    return values;
  }

  static Floats project(Backend& on, const TensorView& weights, std::span<const float> inputs) {
    const DeviceRows in(on, inputs, kColumns);
    const DeviceRows out(on, Rows(in).count, weights.rows);
    on.project(in, Norm{}, {on.load_matrix({&weights, 1})}, out, Write::kReplace);
    return out.values();
  }
};
TEST_ON_ALL_BACKENDS(Products);

TEST_P(Products, EqualTheTwinForEveryTypeAndBatchSize) {
  for (const DTypeInfo& type : kDTypes) {
    const RandomTensor weights(type.type, 75, kColumns, random);
    for (int tokens = 1; tokens <= 14; ++tokens) {
      const Floats in = exact_inputs(tokens);
      EXPECT_LT(relative_error(project(*backend, weights.view(), in), project(*reference, weights.view(), in)),
                1e-5 + GetParam().weight_error)
          << type.name << " × " << tokens;
    }
  }
}

TEST_P(Products, DoNotOverflowOnTheLargestCodes) {
  for (const DTypeInfo& type : kDTypes) {
    if (!is_quantized(type.type)) continue;
    for (const int fill : {0x00, 0x7F, 0x80, 0xFF}) {
      TensorView weights{type.type, 32, kColumns};
      std::vector<uint8_t> bytes(weights.size_bytes(), fill);
      for (size_t at = 0; at < bytes.size(); at += type.block_bytes) {
        tame_exponents(type.type, &bytes[at]);
        if (type.block_values == 256) bytes[at + (type.type == DType::kQ6_K ? 192 : 4)] = 0x3F;  // mostly a scale
      }
      weights.data = reinterpret_cast<const std::byte*>(bytes.data());
      Floats in(2 * kColumns, 127);
      std::fill_n(in.begin(), kColumns, -127);
      const Floats expected = project(*reference, weights, in);
      const Floats actual = project(*backend, weights, in);
      for (size_t i = 0; i < actual.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], (1e-5 + GetParam().weight_error) * std::abs(expected[i]))
            << type.name << " filled with " << fill;
      }
    }
  }
}

TEST_P(Products, GiveARowTheSameResultInAnyBatchOnAnyThreads) {
  constexpr int kTokens = 700;  // several bands
  const Floats in = random_floats(kTokens * kColumns, random);
  const auto single = make_backend(1);
  for (const DTypeInfo& type : kDTypes) {
    const RandomTensor weights(type.type, 64, kColumns, random);
    const Floats together = project(*backend, weights.view(), in);
    for (int count = 1, first = 0; first + count <= kTokens; first += 50, ++count) {
      const Floats apart = project(*single, weights.view(), std::span(in).subspan(first * kColumns, count * kColumns));
      EXPECT_LE(relative_error(apart, std::span(together).subspan(first * 64, count * 64)), GetParam().batch_error)
          << type.name << " × " << count;
    }
  }
}

TEST_P(Products, JoinPartsOfDifferentTypesWithNormBiasAndResidual) {
  const RandomTensor query(DType::kQ4_K, 48, kColumns, random);
  const RandomTensor key(DType::kF16, 16, kColumns, random);
  const RandomTensor value(DType::kQ8_0, 32, kColumns, random);
  const std::vector parts{query.view(), key.view(), value.view()};
  const Floats in = random_floats(9 * kColumns, random, 1, 3), residual = random_floats(9 * 96, random);
  const Floats scales = random_floats(kColumns, random, 1, 0.3), shift = random_floats(kColumns, random, 0, 0.3);
  const Floats bias = random_floats(96, random);
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    const auto run = [&](Backend& on) {
      const Norm norm{kind, 1e-5, upload(on, scales), kind == NormKind::kLayer ? upload(on, shift) : nullptr};
      const DeviceRows out(on, residual, 96);
      on.project(DeviceRows(on, in, kColumns), norm, {on.load_matrix(parts), upload(on, bias)}, out, Write::kAdd);
      return out.values();
    };
    EXPECT_LT(relative_error(run(*backend), run(*reference)), kRoundedInputs);
  }
}

TEST_P(Products, ActivateWithAndWithoutAGate) {
  const RandomTensor gate(DType::kF32, 80, kColumns, random), up(DType::kF16, 80, kColumns, random);
  for (const float spread : {1.0F, 10.0F, 1000.0F}) {
    const Floats in = random_floats(7 * kColumns, random, 0, spread);
    for (const Activation activation : {Activation::kSilu, Activation::kGeluTanh, Activation::kClampedSwish}) {
      for (const bool gated : {true, false}) {
        // Clamping leaves the errors of large sums beside small results.
        if (activation == Activation::kClampedSwish && (!gated || spread > 100)) continue;
        const auto run = [&](Backend& on) {
          const DeviceRows out(on, 7, 80);
          on.activate(DeviceRows(on, in, kColumns), Norm{}, {gated ? on.load_matrix({&gate.view(), 1}) : nullptr},
                      {on.load_matrix({&up.view(), 1})}, activation, out);
          return out.values();
        };
        EXPECT_LT(relative_error(run(*backend), run(*reference)), 1e-4 + 5 * GetParam().weight_error);
      }
    }
  }
}

TEST_P(Products, EqualTheTwinForMiddleAndLargeBatchesOfWidthsThatFillNoTile) {
  for (const DTypeInfo& type : kDTypes) {
    const int columns = type.block_values == 256 ? 768 : type.block_values == 32 ? 160 : 144;
    const RandomTensor gate(type.type, 48, columns, random), up(type.type, 48, columns, random);
    const Floats gate_bias = random_floats(48, random), up_bias = random_floats(48, random);
    for (const int tokens : {3, 17, 41, 130}) {
      const Floats in = random_floats(tokens * columns, random);
      const auto run = [&](Backend& on, bool gated) {
        const Linear first{on.load_matrix({&gate.view(), 1}), upload(on, gate_bias)};
        const Linear second{on.load_matrix({&up.view(), 1}), gated ? upload(on, up_bias) : nullptr};
        const DeviceRows rows(on, in, columns), out(on, Floats(tokens * 48, 1), 48);
        gated ? on.activate(rows, Norm{}, first, second, Activation::kSilu, out)
              : on.project(rows, Norm{}, second, out, Write::kAdd);
        return out.values();
      };
      for (const bool gated : {false, true}) {
        EXPECT_LT(relative_error(run(*backend, gated), run(*reference, gated)), (gated ? 3 : 1) * kRoundedInputs)
            << type.name << " × " << tokens;
      }
    }
  }
}

TEST_P(Products, TakeActivationsFarOutsideTheRangeOfF16) {
  for (const DType type : {DType::kF16, DType::kBF16, DType::kQ4_K}) {
    const RandomTensor weights(type, 32, kColumns, random);
    for (const float spread : {1e-12F, 1e12F}) {
      for (const int tokens : {2, 130}) {
        const Floats in = random_floats(tokens * kColumns, random, 0, spread);
        EXPECT_LT(relative_error(project(*backend, weights.view(), in), project(*reference, weights.view(), in)),
                  kRoundedInputs);
      }
    }
  }
}

TEST_P(Products, TakeTransposedWeightsAndZeroInputs) {
  const RandomTensor stored(DType::kF32, kColumns, 80, random);
  const TensorView weights = stored.view().transposed().slice(16, 48);
  const Floats values = dequantize(stored.view());
  Floats in(kColumns);
  in[3] = 1;
  EXPECT_LE(relative_error(project(*backend, weights, in), {&values[3 * 80 + 16], 48}), GetParam().weight_error);
  EXPECT_EQ(project(*backend, RandomTensor(DType::kQ4_K, 32, kColumns, random).view(), Floats(kColumns)), Floats(32));
}

TEST_P(Products, NormalizeScalesAndAddsEvenInPlace) {
  constexpr int kWidth = 1152;
  const Floats in = random_floats(5 * kWidth, random, 1e5, 3e5), residual = random_floats(5 * kWidth, random);
  const Floats scales = random_floats(kWidth, random, 1, 0.3), shift = random_floats(kWidth, random);
  for (const int variant : {0, 1, 2}) {
    for (const Write write : {Write::kReplace, Write::kAdd}) {
      const auto run = [&](Backend& on, bool in_place) {
        const Norm norms[] = {{},
                              {NormKind::kRms, 1e-6, upload(on, scales)},
                              {NormKind::kLayer, 1e-5, upload(on, scales), upload(on, shift)}};
        const DeviceRows rows(on, in, kWidth), other(on, residual, kWidth);
        on.normalize(rows, norms[variant], 2.5, in_place ? rows : other, write);
        return (in_place ? rows : other).values();
      };
      for (const bool in_place : {false, true}) {
        EXPECT_LT(relative_error(run(*backend, in_place), run(*reference, in_place)), 1e-5) << variant;
      }
    }
  }
}

TEST_P(Products, EmbeddingsComeBackOutOfTheRepackedMatrix) {
  std::vector<int32_t> ids(75);
  std::iota(ids.begin(), ids.end(), 0);
  for (const DTypeInfo& type : kDTypes) {
    const RandomTensor table(type.type, 75, kColumns, random);
    const DeviceRows out(*backend, 75, kColumns);
    backend->embed(*backend->load_matrix({&table.view(), 1}), ids, out, Write::kReplace);
    EXPECT_LE(relative_error(out.values(), dequantize(table.view())), GetParam().weight_error) << type.name;
  }
}

}  // namespace
}  // namespace pagoda
