#include "model/model.h"

#include "model/adapter.h"
#include "model/golden.h"
#include "support/backends.h"

namespace pagoda {
namespace {

constexpr int kPages = 8;

// Products with MXFP4 weights round their inputs to 8 bits.
constexpr double kMxfp4Error = 0.05;

void expect_every_family_within(double tolerance, double mxfp4_tolerance, Backend& backend) {
  const auto check = [&](const std::string& family, const std::string& suffix) {
    const ModelFiles files(test::golden("models/" + family + suffix));
    EXPECT_LT(test::logit_error(read_checkpoint(files), backend, test::logits_of(family)),
              family == "gpt_oss" ? mxfp4_tolerance : tolerance)
        << family << suffix;
  };
  for (const std::string& family : test::kFamilies) {
    check(family, "");
    check(family, ".gguf");
  }
  check("gpt_oss_bf16", "");
}

TEST(ForwardPass, OnThePlainTwinEqualsTransformers) {
  expect_every_family_within(test::kTwinError, test::kTwinError, *make_reference_backend());
}

class Logits : public test::BackendTest {};
TEST_ON_ALL_BACKENDS(Logits);

TEST_P(Logits, EqualTransformersWithinRounding) {
  expect_every_family_within(GetParam().logit_error, GetParam().logit_error + kMxfp4Error, *backend);
}

TEST_P(Logits, WithAnAdapterEqualPeftWithinRounding) {
  for (const Json& expected : test::golden_json("adapters/logits.json")) {
    const ModelFiles files(test::golden("models") / expected["base"].get<std::string>());
    Checkpoint checkpoint = read_checkpoint(files);
    const int adapter =
        add_adapter(checkpoint, test::golden("adapters") / expected["adapter"].get<std::string>()).index;
    EXPECT_LT(test::logit_error(checkpoint, *backend, expected, adapter), 2 * GetParam().logit_error)
        << expected["adapter"];
  }
}

TEST_P(Logits, RowsOfTheEmbeddingWithoutATokenAreNeverDrawn) {
  const ModelFiles files(test::golden("models/qwen3"));
  Model model(read_checkpoint(files), *backend, kPages, /*token_count=*/3);
  const std::vector<TokenId> tokens{1, 2};
  const std::vector table{PageId{0}};
  const Sampling sampling{.temperature = 100};
  const auto samples = model.step({.chunks = {{tokens, 0, table}}, .draws = {{0, &sampling, 0.999}}});
  EXPECT_EQ(samples[0].token, 2);
}

}  // namespace
}  // namespace pagoda
