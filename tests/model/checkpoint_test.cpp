#include "model/checkpoint.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "formats/model_files.h"
#include "kernels/reference/specimens.h"
#include "model/family.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/model_writers.h"

namespace pagoda {
namespace {

using test::fails_with;
using test::GgufWriter;

Json golden_json(const std::string& name) { return Json::parse(read_text_file(test::golden("models/" + name))); }

auto shape_of(const Architecture& model) {
  return std::tuple(model.layers, model.hidden, model.ffn, model.heads, model.kv_heads, model.head_dim,
                    model.vocabulary, model.context, model.norm, model.norm_epsilon, model.activation);
}

// The bytes of one row, wherever they lie.
std::string row_of(const TensorView& tensor, int64_t row) {
  const size_t value_bytes = info(tensor.type).block_bytes;
  const size_t stride = tensor.transposed_stride ? tensor.transposed_stride : value_bytes;
  std::string bytes;
  for (int64_t i = 0; i < tensor.columns; ++i) {
    bytes.append(reinterpret_cast<const char*>(tensor.row(row) + i * stride), value_bytes);
  }
  return bytes;
}

void expect_close(const std::vector<float>& actual, const std::vector<float>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i] / expected[i], 1, 5e-7) << "pair " << i;
}

// A golden folder whose settings and tensors a test can change.
class Variant {
 public:
  explicit Variant(const std::string& family, const Json& changes = Json::object())
      : source_(test::golden("models/" + family)), tensors(source_.tensors()) {
    Json config = golden_json(family + "/config.json");
    config.update(changes);
    dir_.write("config.json", config.dump());
  }

  Checkpoint read() {
    for (const auto& [name, tensor] : tensors) {
      writer.tensor(name, {tensor.rows, tensor.columns}, info(tensor.type).name,
                    {reinterpret_cast<const char*>(tensor.data), tensor.size_bytes()});
    }
    dir_.write("model.safetensors", writer.bytes());
    return read_checkpoint(files_.emplace(dir_.path()));
  }

  Architecture architecture() const {
    const ModelFiles files(dir_.path());
    return read_architecture(files, family_of(files));
  }

 private:
  test::ScratchDir dir_;
  ModelFiles source_;
  std::optional<ModelFiles> files_;

 public:
  ModelFiles::Tensors tensors;
  test::SafetensorsWriter writer;  // for types that a TensorView lacks
};

// The settings of a small llama in GGUF, and those that `writer` already has.
Architecture gguf_architecture(GgufWriter writer) {
  writer.text("general.architecture", "llama")
      .integer("llama.block_count", 2)
      .integer("llama.embedding_length", 64)
      .integer("llama.feed_forward_length", 64)
      .integer("llama.attention.head_count", 4)
      .integer("llama.context_length", 4096)
      .real("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  const test::ScratchDir dir;
  const ModelFiles files(dir.write("m.gguf", writer.bytes()));
  return read_architecture(files, family_of(files));
}

class EachFamily : public testing::TestWithParam<std::string> {
 protected:
  ModelFiles folder_files_{test::golden("models/" + GetParam())};
  ModelFiles gguf_files_{test::golden("models/" + GetParam() + ".gguf")};
  Checkpoint folder_ = read_checkpoint(folder_files_);
  Checkpoint gguf_ = read_checkpoint(gguf_files_);
};

INSTANTIATE_TEST_SUITE_P(Checkpoint, EachFamily, testing::Values("llama", "qwen2", "qwen3", "gpt2"),
                         [](const auto& test) { return test.param; });

TEST_P(EachFamily, BothFormatsGiveOneArchitecture) {
  EXPECT_EQ(folder_.architecture.family, GetParam());
  EXPECT_EQ(shape_of(gguf_.architecture), shape_of(folder_.architecture));
  expect_close(gguf_.architecture.ropes[0].frequencies, folder_.architecture.ropes[0].frequencies);
  EXPECT_FLOAT_EQ(gguf_.architecture.ropes[0].magnitude, folder_.architecture.ropes[0].magnitude);
  EXPECT_FALSE(folder_.architecture.ropes[0].interleaved);
  EXPECT_EQ(gguf_.architecture.ropes[0].interleaved, GetParam() == "llama");
}

TEST_P(EachFamily, BothFormatsGiveTheSameMatrices) {
  for (const auto role : {&LayerTensors::value, &LayerTensors::attention_out, &LayerTensors::gate, &LayerTensors::up,
                          &LayerTensors::down}) {
    const TensorView& expected = (folder_.layers[1].*role).weight;
    const TensorView& actual = (gguf_.layers[1].*role).weight;
    ASSERT_EQ(actual.rows, expected.rows);
    for (int64_t row = 0; row < actual.rows; ++row) ASSERT_EQ(row_of(actual, row), row_of(expected, row));
  }
}

TEST_P(EachFamily, HasThePartsOfItsKind) {
  const bool is_gpt2 = GetParam() == "gpt2";
  for (const Checkpoint* checkpoint : {&folder_, &gguf_}) {
    const LayerTensors& layer = checkpoint->layers[0];
    EXPECT_EQ(bool(checkpoint->output), GetParam() == "llama");
    EXPECT_EQ(bool(checkpoint->positions), is_gpt2);
    EXPECT_EQ(checkpoint->architecture.ropes[0].frequencies.empty(), is_gpt2);
    EXPECT_EQ(bool(layer.gate.weight), !is_gpt2);
    EXPECT_EQ(bool(layer.ffn_norm.bias), is_gpt2);
    EXPECT_EQ(bool(layer.key.bias), is_gpt2 || GetParam() == "qwen2");
    EXPECT_EQ(bool(layer.key_norm.weight), GetParam() == "qwen3");
  }
}

TEST_P(EachFamily, CountsEveryByteOnce) {
  uint64_t bytes = 0;
  for (const auto& entry : folder_files_.tensors()) bytes += entry.second.size_bytes();
  EXPECT_EQ(folder_.weights_bytes(), bytes);
}

TEST(Rope, FrequenciesAreThoseOfTransformers) {
  for (const Json& reference : golden_json("rope.json")) {
    SCOPED_TRACE(reference["config"].dump());
    const Rope rope = Variant("llama", reference["config"]).architecture().ropes[0];
    expect_close(rope.frequencies, reference["frequencies"].get<std::vector<float>>());
    EXPECT_FLOAT_EQ(rope.magnitude, reference["magnitude"].get<float>());
  }
}

TEST(Rope, YarnStretchesTheContext) {
  EXPECT_EQ(Variant("qwen2", {{"max_position_embeddings", 32768}}).architecture().context, 131072);
}

TEST(Rope, AGgufFactorWithoutATypeIsLinear) {
  const Architecture model = gguf_architecture(GgufWriter().real("llama.rope.scale_linear", 4));
  EXPECT_EQ(model.ropes[0].frequencies[0], 0.25F);
  EXPECT_EQ(model.kv_heads, 4);
}

TEST(Checkpoint, ASettingThatWeCannotHonourIsRefusedByName) {
  const std::vector<std::array<const char*, 3>> cases{
      {"llama", R"({"model_type": "mamba"})", "\"mamba\"; the supported families are llama, qwen2, qwen3, gpt2"},
      {"llama", R"({"hidden_act": "gelu"})", "hidden_act is \"gelu\""},
      {"llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor is 0.5"},
      {"llama", R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "rope_scaling.type is \"dynamic\""},
      {"llama", R"({"rope_parameters": {"rope_type": "linear"}})", "rope_parameters.factor is missing"},
      {"llama", R"({"num_local_experts": 8})", "num_local_experts is 8"},
      {"llama", R"({"num_key_value_heads": 3})", "must divide the 4 query heads"},
      {"llama", R"({"head_dim": 24})", "head_dim is 24; it must be a multiple of 16"},
      {"llama", R"({"head_dim": 512})", "head_dim is 512"},
      {"llama", R"({"hidden_size": "64"})", "hidden_size is \"64\""},
      {"llama", R"({"intermediate_size": 100})", "intermediate_size is 100"},
      {"llama", R"({"num_hidden_layers": 1e12})", "num_hidden_layers is 1e+12"},
      {"qwen2", R"({"use_sliding_window": true, "max_window_layers": 1})", "sliding-window"},
      {"qwen3", R"({"layer_types": ["full_attention", "sliding_attention"]})", "sliding-window"},
      {"gpt2", R"({"scale_attn_by_inverse_layer_idx": true})", "scale_attn_by_inverse_layer_idx is true"},
      {"gpt2", R"({"n_head": 4})", "head size 8"},
  };
  for (const auto& [family, changes, cause] : cases) {
    const Variant variant(family, Json::parse(changes));
    EXPECT_THAT([&] { variant.architecture(); }, fails_with("config.json", cause));
  }
}

TEST(Checkpoint, AGgufSettingThatWeCannotHonourIsRefusedByName) {
  for (const char* key : {"llama.expert_count", "llama.rope.dimension_count", "llama.attention.sliding_window",
                          "llama.attention.value_length"}) {
    EXPECT_THAT([&] { gguf_architecture(GgufWriter().integer(key, 8)); }, fails_with("m.gguf", key, "is 8"));
  }
  EXPECT_THAT([] { gguf_architecture(GgufWriter().text("llama.rope.scaling.type", "longrope")); },
              fails_with("longrope"));
  EXPECT_THAT([] { gguf_architecture(GgufWriter().tensor("rope_freqs.weight", {1}, 0, "1234")); },
              fails_with("rope_freqs.weight", "8 positive"));
}

TEST(Checkpoint, AWindowThatHidesNothingIsFine) {
  for (const char* changes : {R"({"use_sliding_window": true, "max_window_layers": 2})",
                              R"({"use_sliding_window": true, "max_window_layers": 0, "sliding_window": 131072})",
                              R"({"use_sliding_window": true, "max_window_layers": 0, "sliding_window": null})"}) {
    EXPECT_EQ(Variant("qwen2", Json::parse(changes)).read().layers.size(), 2);
  }
}

TEST(Checkpoint, TensorsMustMatchTheSettings) {
  EXPECT_THAT([] { Variant("llama", {{"intermediate_size", 32}}).read(); },
              fails_with("layers.0.mlp.gate_proj.weight", "is 64 x 64", "32 x 64"));
  EXPECT_THAT([] { Variant("llama", {{"num_hidden_layers", 3}}).read(); }, fails_with("layers.2.", "is missing"));
  EXPECT_THAT([] { Variant("llama", {{"num_hidden_layers", 1}}).read(); }, fails_with("layers.1.", "is no part"));
  EXPECT_THAT([] { Variant("qwen3", {{"model_type", "qwen2"}}).read(); }, fails_with("k_norm", "is no part"));
  EXPECT_THAT([] { Variant("qwen3", {{"tie_word_embeddings", false}}).read(); }, fails_with("lm_head", "missing"));
}

TEST(Checkpoint, ANeededTensorOfAnotherTypeIsNamedWithItsType) {
  Variant variant("qwen2");
  variant.tensors.erase("model.layers.0.self_attn.q_proj.bias");
  variant.writer.tensor("model.layers.0.self_attn.q_proj.bias", {64}, "F64", std::string(512, '\0'));
  EXPECT_THAT([&] { variant.read(); }, fails_with("q_proj.bias", "F64"));
}

TEST(Checkpoint, Gpt2LoadsWithoutItsPrefixAndWithItsMasks) {
  Variant variant("gpt2");
  ModelFiles::Tensors bare;
  for (const auto& [name, tensor] : variant.tensors) bare[name.substr(name.find('.') + 1)] = tensor;
  bare["h.0.attn.bias"] = bare.at("wpe.weight");
  variant.tensors = bare;
  const Checkpoint checkpoint = variant.read();
  EXPECT_EQ(row_of(checkpoint.layers[0].key.weight, 1), row_of(bare.at("h.0.attn.c_attn.weight").transposed(), 33));
  EXPECT_EQ(row_of(checkpoint.layers[0].value.bias, 0), row_of(bare.at("h.0.attn.c_attn.bias"), 0).substr(256));
}

TEST(Checkpoint, AStoredOutputIsTiedOnlyIfItEqualsTheEmbedding) {
  Variant copy("qwen3");
  copy.tensors["lm_head.weight"] = copy.tensors.at("model.embed_tokens.weight");
  EXPECT_FALSE(copy.read().output);
  EXPECT_TRUE(Variant("llama", {{"tie_word_embeddings", true}}).read().output);
}

TEST(Checkpoint, AQuantisedOutputBecomesFloatsAfterALayerNormOnly) {
  std::mt19937 random(1);
  const RandomTensor embedding(DType::kQ6_K, 3, 256, random);
  Checkpoint checkpoint{.embedding = embedding.view()};
  widen_output_after_layer_norm(checkpoint);
  EXPECT_FALSE(checkpoint.output);

  checkpoint.architecture.norm = NormKind::kLayer;
  widen_output_after_layer_norm(checkpoint);
  EXPECT_EQ(checkpoint.output.type, DType::kF32);
  EXPECT_EQ(dequantize(checkpoint.output), dequantize(embedding.view()));
  EXPECT_EQ(checkpoint.weights_bytes(), 3 * (210 + 256 * 4));
}

}  // namespace
}  // namespace pagoda
