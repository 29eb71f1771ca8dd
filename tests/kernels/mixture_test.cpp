#include <algorithm>
#include <deque>

#include "support/backends.h"

namespace pagoda {
namespace {

using Floats = std::vector<float>;

struct MixtureShape {
  DType up_type, down_type;
  int hidden, inner, experts, active;
  bool renormalised = true;
  bool biased = false;
  Activation activation = Activation::kSilu;
};

// Expert e's score is mostly input e, which `inputs` spreads out, so that no rounding can change a token's choice.
class RandomMixture {
 public:
  RandomMixture(const MixtureShape& shape, std::mt19937& random)
      : shape_(shape), random_(random), router_(random_floats(shape.experts * shape.hidden, random, 0, 1e-4)) {
    for (int expert = 0; expert < shape.experts; ++expert) router_[expert * shape.hidden + expert] = 1;
    const TensorView router{DType::kF32, shape.experts, shape.hidden, reinterpret_cast<std::byte*>(router_.data())};
    tensors_ = {{router, bias(shape.experts)}, {}, shape.active, shape.renormalised, shape.activation};
    for (int expert = 0; expert < shape.experts; ++expert) {
      tensors_.experts.push_back({affine(shape.up_type, shape.inner, shape.hidden),
                                  affine(shape.up_type, shape.inner, shape.hidden),
                                  affine(shape.down_type, shape.hidden, shape.inner)});
    }
  }

  // Unless they are `varied`, all tokens choose the same experts.
  Floats inputs(int tokens, bool varied = true) {
    Floats values = random_floats(tokens * shape_.hidden, random_);
    for (int token = 0; token < tokens; ++token) {
      const auto scores = std::span(values).subspan(token * shape_.hidden, shape_.experts);
      for (int expert = 0; expert < shape_.experts; ++expert) scores[expert] = 0.15F * (expert - shape_.experts / 2.0F);
      if (varied) std::ranges::shuffle(scores, random_);
    }
    return values;
  }

  // What the mixture adds to `in`, in place or not.
  Floats added(Backend& on, std::span<const float> in, bool normed = false, bool in_place = false) const {
    const DeviceRows rows(on, in, shape_.hidden), apart(on, Rows(rows).count, shape_.hidden);
    const Norm norm{NormKind::kRms, 1e-6, normed ? upload(on, Floats(shape_.hidden, 1.5)) : nullptr};
    on.mix(rows, norm, *on.load_mixture(tensors_), in_place ? rows : apart);
    Floats values = (in_place ? rows : apart).values();
    if (in_place) std::ranges::transform(values, in, values.begin(), std::minus());
    return values;
  }

 private:
  TensorView tensor(DType type, int rows, int columns) {
    return stored_.emplace_back(type, rows, columns, random_).view();
  }
  TensorView bias(int size) { return shape_.biased ? tensor(DType::kF16, 1, size) : TensorView{}; }
  Affine affine(DType type, int rows, int columns) { return {tensor(type, rows, columns), bias(rows)}; }

  MixtureShape shape_;
  std::mt19937& random_;
  Floats router_;
  std::deque<RandomTensor> stored_;
  MixtureTensors tensors_;
};

using Mixtures = test::BackendTest;
TEST_ON_ALL_BACKENDS(Mixtures);

TEST_P(Mixtures, EqualTheTwinWithEitherSoftmaxAndWithBiases) {
  using enum DType;
  for (const MixtureShape& shape : {MixtureShape{kF16, kF16, 80, 48, 5, 2},
                                    {kF32, kF16, 48, 32, 40, 8, false, true},
                                    {kF16, kF16, 48, 16, 3, 3, true, true, Activation::kClampedSwish},
                                    {kF16, kF16, 32, 16, 4, 1, false}}) {
    RandomMixture mixture(shape, random);
    for (const int tokens : {1, 19}) {
      const Floats in = mixture.inputs(tokens);
      EXPECT_LT(relative_error(mixture.added(*backend, in), mixture.added(*reference, in)),
                1e-4 + 10 * GetParam().weight_error)
          << shape.experts << " experts × " << tokens;
    }
  }
}

TEST_P(Mixtures, TakeQuantisedExpertsAndANormInPlace) {
  using enum DType;
  for (const MixtureShape& shape : {MixtureShape{kMXFP4, kMXFP4, 96, 160, 4, 2, true, true, Activation::kClampedSwish},
                                    {kQ6_K, kQ5_0, 256, 64, 6, 3},
                                    {kBF16, kBF16, 64, 48, 6, 2}}) {
    RandomMixture mixture(shape, random);
    for (const int tokens : {1, 70}) {
      for (const bool varied : {true, false}) {
        const Floats in = mixture.inputs(tokens, varied);
        EXPECT_LT(relative_error(mixture.added(*backend, in, true, true), mixture.added(*reference, in, true)), 0.15)
            << info(shape.up_type).name << " × " << tokens;
      }
    }
  }
}

TEST_P(Mixtures, GiveARowTheSameResultInAnyBatchOnAnyThreads) {
  RandomMixture mixture({DType::kQ4_0, DType::kQ8_0, 96, 64, 8, 3, true, true}, random);
  const Floats in = mixture.inputs(60), together = mixture.added(*backend, in, true);
  const auto single = make_backend(1);
  for (const auto& [first, count] : {std::pair(0, 1), {59, 1}, {7, 2}, {20, 17}}) {
    const Floats apart = mixture.added(*single, std::span(in).subspan(first * 96, count * 96), true);
    EXPECT_LE(relative_error(apart, std::span(together).subspan(first * 96, count * 96)), GetParam().batch_error);
  }
}

TEST_P(Mixtures, KeepARowThatIsNotANumberFromTheOthers) {
  RandomMixture mixture({DType::kF16, DType::kF16, 32, 32, 6, 2}, random);
  Floats in = mixture.inputs(4);
  const Floats clean = mixture.added(*backend, in);
  in[20] = NAN;
  const Floats spoilt = mixture.added(*backend, in);
  EXPECT_LE(relative_error(std::span(spoilt).subspan(32), std::span(clean).subspan(32)), GetParam().batch_error);
}

}  // namespace
}  // namespace pagoda
