// What the shared suite leaves out: whole quantised models, and what only this backend has.
#include "cuda/shaped_model.h"
#include "cuda/spy_device.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/self_check.h"
#include "kernels/reference/reference_backend.h"
#include "model/memory_plan.h"
#include "model/model.h"
#include "support/errors.h"

namespace pagoda::test {
namespace {

constexpr int kPromptTokens = 125;  // with the other prompt, enough for cuBLASLt
constexpr ModelShape kLlama{"llama", 2, 256, 256, 4, 2, 64, 300};

struct Case {
  ModelShape shape;
  Recipe recipe;

  friend std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.shape.family; }
};

class QuantisedModel : public testing::TestWithParam<Case> {};

// The CPU is further from the plain twin than this backend is, since it rounds activations to 8 bits.
TEST_P(QuantisedModel, GivesTheLogitsOfTheCpu) {
  const ShapedModel model(GetParam().shape, GetParam().recipe);
  const auto logits_on = [&](const std::unique_ptr<Backend>& backend) {
    return sample_logits(model.checkpoint(), *backend, kPromptTokens);
  };
  Spy spy;
  const std::vector<float> logits = logits_on(spy.make_backend());
  const double from_cpu = relative_error(logits, logits_on(make_cpu_backend(1)));
  const double from_twin = relative_error(logits, logits_on(make_reference_backend()));
  EXPECT_LT(from_cpu, 0.25);
  EXPECT_LT(from_twin, 0.01);
  EXPECT_GT(spy.graph_launches, 0);
  RecordProperty("errors", fmt::format("{:.2g} from the CPU, {:.2g} from the twin", from_cpu, from_twin));
}

INSTANTIATE_TEST_SUITE_P(EachFamily, QuantisedModel,
                         testing::Values(Case{kLlama, kQ4KM},
                                         Case{{"qwen2", 2, 448, 160, 7, 1, 64, 300}, {"", DType::kQ5_0, DType::kQ8_0}},
                                         Case{{"qwen3", 2, 256, 256, 4, 2, 128, 300}, {"", DType::kQ5_K, DType::kQ6_K}},
                                         Case{{"gpt2", 2, 128, 512, 2, 2, 64, 300}, {"", DType::kQ4_0, DType::kQ8_0}}),
                         testing::PrintToStringParamName());

TEST(CudaBackend, WorksWithoutCublas) {
  const ShapedModel model({"llama", 2, 64, 96, 1, 1, 64, 300}, {"", DType::kF16, DType::kQ8_0});
  Spy spy{.hides_cublas = true};
  EXPECT_LT(relative_error(sample_logits(model.checkpoint(), *spy.make_backend(), kPromptTokens),
                           sample_logits(model.checkpoint(), *make_reference_backend(), kPromptTokens)),
            0.01);
}

TEST(CudaBackend, MultipliesATallMatrixInSeveralBands) {
  constexpr int kRows = 8192 + 48, kColumns = 32, kTokens = 129;
  std::mt19937 random(1);
  const std::vector<float> in = random_floats(kTokens * kColumns, random), bias = random_floats(kRows, random);
  for (const DType type : {DType::kF16, DType::kQ8_0}) {
    const RandomTensor weights(type, kRows, kColumns, random);
    const auto run = [&](const std::unique_ptr<Backend>& on) {
      const DeviceRows out(*on, kTokens, kRows);
      on->project(DeviceRows(*on, in, kColumns), {}, {on->load_matrix({&weights.view(), 1}), upload(*on, bias)}, out,
                  Write::kReplace);
      return out.values();
    };
    Spy spy;
    EXPECT_LT(relative_error(run(spy.make_backend()), run(make_reference_backend())), 0.004);
  }
}

TEST(CudaBackend, PassesItsSelfCheckUnlessTheCardMiscomputes) {
  Spy sound, faulty{.drops_products = true};
  const auto backend = sound.make_backend();
  cuda::self_check(*backend);
  EXPECT_GT(sound.graph_launches, 0);
  if (backend->description().find("without cuBLASLt") != std::string::npos) GTEST_SKIP() << "there is no cuBLASLt";
  EXPECT_THAT([&] { cuda::self_check(*faulty.make_backend()); }, fails_with("failed its self-check", "a product of"));
}

TEST(CudaBackend, RefusesToDrawFromLogitsThatAreNotNumbers) {
  Spy spy;
  const auto backend = spy.make_backend();
  std::vector<float> values(100);
  values[41] = NAN;
  const DeviceRows logits(*backend, values, 100);
  const Sampling sampling;
  const Draw draw{0, &sampling};
  Sample sample;
  backend->sample(logits, {&draw, 1}, {&sample, 1});
  backend->submit();
  EXPECT_THAT([&] { backend->wait(); }, fails_with("not numbers"));
}

TEST(CudaBackend, AModelWithTheDefaultPoolFitsAndLeavesLittleUnused) {
  const ShapedModel shaped(kLlama, kQ4KM);
  Spy spy;
  const auto backend = spy.make_backend();
  const MemoryPlan plan = plan_memory({&shaped.checkpoint(), 1}, *backend, {});
  const Model model(shaped.checkpoint(), *backend, plan.arena.pages, kLlama.vocabulary);
  const uint64_t spare_bytes = backend->vram()->working_bytes(0, 0);
  EXPECT_GT(backend->vram()->free_bytes(), spare_bytes / 2);
  EXPECT_LT(backend->vram()->free_bytes(), spare_bytes + (64 << 20));
}

}  // namespace
}  // namespace pagoda::test
