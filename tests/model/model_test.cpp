#include "model/model.h"

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "formats/model_files.h"
#include "support/backends.h"
#include "support/files.h"

namespace pagoda {
namespace {

constexpr int kPages = 8;

// The worst error in the logits of a tiny model, against those that transformers gave in 32 bits.
double error_against_transformers(const std::string& family, const std::string& suffix, Backend& backend) {
  const auto golden = nlohmann::json::parse(read_text_file(test::golden("models/" + family + ".logits.json")));
  const auto tokens = golden.at("tokens").get<std::vector<TokenId>>();
  const ModelFiles files(test::golden("models/" + family + suffix));
  Model model(read_checkpoint(files), backend, kPages, 1);

  const std::vector table{PageId{5}, PageId{0}, PageId{7}, PageId{2}};
  const Sampling sampling;
  double worst = 0;
  int done = 0;
  for (size_t i = 0; i < golden.at("positions").size(); ++i) {
    const int end = golden["positions"][i].get<int>() + 1;
    model.step({.chunks = {{std::span(tokens).subspan(done, end - done), done, table}}, .draws = {{0, &sampling}}});
    worst = std::max(worst, relative_error(model.logits(0), golden["logits"][i].get<std::vector<float>>()));
    done = end;
  }
  return done > 0 ? worst : INFINITY;
}

void expect_every_family_within(double tolerance, Backend& backend) {
  for (const char* family : {"llama", "qwen2", "qwen3", "gpt2"}) {
    for (const char* suffix : {"", ".gguf"}) {
      EXPECT_LT(error_against_transformers(family, suffix, backend), tolerance) << family << suffix;
    }
  }
}

TEST(ForwardPass, OnThePlainTwinEqualsTransformers) { expect_every_family_within(1e-4, *make_reference_backend()); }

class Logits : public test::BackendTest {};
TEST_ON_ALL_BACKENDS(Logits);

TEST_P(Logits, EqualTransformersWithinRounding) { expect_every_family_within(GetParam().logit_error, *backend); }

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
