#include "model/adapter.h"

#include <gtest/gtest.h>

#include "formats/safetensors.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/reference/reference_backend.h"
#include "model/golden.h"
#include "support/errors.h"

namespace pagoda {
namespace {

using test::fails_with;

const std::string kQuery = "base_model.model.model.layers.0.self_attn.q_proj";

Json references() { return test::golden_json("adapters/logits.json"); }

std::filesystem::path adapter_of(const Json& reference) {
  return test::golden("adapters") / reference["adapter"].get<std::string>();
}

ModelFiles base_of(const Json& reference, const std::string& suffix = "") {
  return ModelFiles(test::golden("models/" + reference["base"].get<std::string>() + suffix));
}

// A golden adapter whose settings and tensors a test can change.
class ChangedAdapter {
 public:
  explicit ChangedAdapter(const std::string& name = "default", const Json& changes = Json::object())
      : source_(local_folder(test::golden("adapters/" + name))->open("adapter_model.safetensors")) {
    Json config = test::golden_json("adapters/" + name + "/adapter_config.json");
    config.update(changes);
    dir_.write("adapter_config.json", config.dump());
    read_safetensors(*source_, index);
  }

  void add_to(const std::string& base) const {
    dir_.write("adapter_model.safetensors", test::safetensors_of(index.headers));
    const ModelFiles files(test::golden("models/" + base));
    Checkpoint checkpoint = read_checkpoint(files);
    add_adapter(checkpoint, dir_.path());
  }

  TensorIndex index;

 private:
  test::ScratchDir dir_;
  std::unique_ptr<WeightsFile> source_;
};

TEST(Adapters, GiveTheLogitsOfPeftOnBothFormats) {
  const auto backend = make_reference_backend();
  for (const Json& reference : references()) {
    for (const char* suffix : {"", ".gguf"}) {
      SCOPED_TRACE(adapter_of(reference).string() + suffix);
      const ModelFiles files = base_of(reference, suffix);
      Checkpoint checkpoint = read_checkpoint(files);
      const int adapter = add_adapter(checkpoint, adapter_of(reference)).index;
      EXPECT_LT(test::logit_error(checkpoint, *backend, reference, adapter), test::kTwinError);
      EXPECT_GT(test::logit_error(checkpoint, *backend, reference, kNoAdapter), 0.5);
      EXPECT_LT(test::logit_error(checkpoint, *backend, test::logits_of(reference["base"])), test::kTwinError);
    }
  }
}

TEST(Adapters, StayApartOnAQuantisedBase) {
  const Json all = references();
  const ModelFiles files = base_of(all[0], ".gguf");
  Checkpoint checkpoint = read_checkpoint(files);
  quantize_on_load(checkpoint, DType::kQ8_0);
  for (const int index : {0, 1}) EXPECT_EQ(add_adapter(checkpoint, adapter_of(all[index])).index, index);
  const auto backend = make_cpu_backend(1);
  for (const int index : {0, 1}) {
    EXPECT_LT(test::logit_error(checkpoint, *backend, all[index], index), 0.25);
    EXPECT_GT(test::logit_error(checkpoint, *backend, all[index], 1 - index), 1);
  }
}

TEST(Adapters, CountAmongTheWeights) {
  const ModelFiles files(test::golden("models/llama"));
  Checkpoint checkpoint = read_checkpoint(files);
  const uint64_t base_bytes = checkpoint.weights_bytes();
  const auto folder = test::golden("adapters/default");
  EXPECT_THAT(add_adapter(checkpoint, folder / "adapter_model.safetensors").files,
              testing::ElementsAre(folder / "adapter_config.json", folder / "adapter_model.safetensors"));
  EXPECT_EQ(checkpoint.weights_bytes() - base_bytes, 2 * 8 * (64 + 64 + 64 + 32) * sizeof(float));
}

TEST(Adapters, AFeatureThatWeLackIsRefusedByName) {
  for (const char* text :
       {R"({"peft_type": "IA3"})", R"({"use_dora": true})", R"({"bias": "all"})", R"({"lora_bias": true})",
        R"({"modules_to_save": ["lm_head"]})", R"({"trainable_token_indices": [1]})",
        R"({"layer_replication": [[0, 1]]})", R"({"alora_invocation_tokens": [1]})",
        R"({"target_parameters": ["mlp.experts.down_proj"]})", R"({"init_lora_weights": "pissa_niter_4"})",
        R"({"use_something_new": true})", R"({"r": 0})", R"({"rank_pattern": {"(": 2}})"}) {
    const Json changes = Json::parse(text);
    EXPECT_THAT([&] { ChangedAdapter("default", changes).add_to("llama"); },
                fails_with("adapter_config.json: " + changes.begin().key()));
  }
}

TEST(Adapters, ATensorThatWeCannotUseIsRefusedByName) {
  const auto adding = [](const std::string& name, const char* base) {
    return [=] {
      ChangedAdapter adapter;
      adapter.index.headers = {{name, adapter.index.headers.begin()->second}};
      adapter.add_to(base);
    };
  };
  EXPECT_THAT(adding(kQuery + ".lora_magnitude_vector", "llama"), fails_with("lora_magnitude_vector", "merge"));
  EXPECT_THAT(adding("base_model.model.model.embed_tokens.lora_embedding_A", "llama"), fails_with("lora_embedding_A"));
  EXPECT_THAT(adding(kQuery + ".lora_A.weight", "llama"), fails_with("lora_B.weight", "is missing"));
  EXPECT_THAT(adding(kQuery + ".lora_B.weight", "llama"), fails_with("lora_B.weight"));
  EXPECT_THAT(adding("base_model.model.model.layers.0.mlp.experts.lora_A.weight", "qwen3_moe"),
              fails_with("on experts"));
}

TEST(Adapters, OneForAnotherModelIsRefused) {
  EXPECT_THAT([] { ChangedAdapter().add_to("mistral"); }, fails_with("lora_A", "is 8 x 64", "8 x 32"));
  EXPECT_THAT([] { ChangedAdapter().add_to("gpt2"); }, fails_with("q_proj", "a gpt2 model of 2 layers lacks"));
  EXPECT_THAT([] { ChangedAdapter("default", {{"r", 4}}).add_to("llama"); }, fails_with("is 8 x 64", "4 x 64"));
  EXPECT_THAT([] { ChangedAdapter("output").add_to("mistral"); }, fails_with("lm_head", "differs from the base"));
}

}  // namespace
}  // namespace pagoda
