#include "model/checkpoint.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <string>

#include "formats/config.h"
#include "formats/diagnose.h"
#include "formats/model_files.h"
#include "kernels/codec.h"
#include "model/family.h"
#include "model/rope.h"

namespace pagoda {
namespace {

constexpr int64_t kMaxVocabulary = 1 << 22;

// Ends of the names of tensors that older versions of transformers saved, and that follow from the settings.
constexpr std::array kBuffers{".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq", "rotary_emb.cos_cached",
                              "rotary_emb.sin_cached"};

bool same_values(const TensorView& a, const TensorView& b) {
  return a.type == b.type && std::memcmp(a.data, b.data, a.size_bytes()) == 0;
}

// Takes each tensor that the architecture calls for, and then checks that none is left over.
class CheckpointReader {
 public:
  CheckpointReader(const ModelFiles& files, const Family& family)
      : files_(files),
        family_(family),
        names_(spelling_of(files, family).tensors),
        model_(read_architecture(files, family)) {
    const auto first = files.tensors().lower_bound(names_.root);
    if (first != files.tensors().end() && first->first.starts_with(names_.root)) root_ = names_.root;
    if (files.gguf() && !family.learned_positions) taken_.emplace(kRopeDivisorsTensor);
  }

  Checkpoint read() {
    Checkpoint checkpoint{.files = &files_, .architecture = model_};
    read_embedding_and_output(checkpoint);
    if (family_.learned_positions) {
      checkpoint.positions = shaped(weight_name(root_, names_.positions), model_.context, model_.hidden);
    }
    for (int layer = 0; layer < model_.layers; ++layer) checkpoint.layers.push_back(read_layer(layer));
    checkpoint.final_norm = norm(root_, names_.final_norm, model_.hidden);
    refuse_leftovers();
    return checkpoint;
  }

 private:
  static std::string weight_name(std::string_view scope, std::string_view name) {
    return fmt::format("{}{}.weight", scope, name);
  }

  Error failure(std::string_view tensor, std::string_view what) const {
    return Error("{}: the tensor {} {}", files_.path().string(), excerpt(tensor), what);
  }

  bool has(const std::string& name) const { return files_.tensors().contains(name) || files_.unreadable_type(name); }

  TensorView take(const std::string& name) {
    taken_.insert(name);
    if (const auto entry = files_.tensors().find(name); entry != files_.tensors().end()) return entry->second;
    if (const auto type = files_.unreadable_type(name)) {
      throw failure(name, fmt::format("has type {}; the supported types are BF16, F16 and F32", excerpt(*type)));
    }
    throw failure(name, fmt::format("is missing; a {} model of {} layers needs it", family_.name, model_.layers));
  }

  TensorView shaped(const std::string& name, int64_t rows, int64_t columns) {
    const TensorView tensor = take(name);
    if (tensor.rows == rows && tensor.columns == columns) return tensor;
    throw failure(name, fmt::format("is {} x {}, but the model's settings call for {} x {}", tensor.rows,
                                    tensor.columns, rows, columns));
  }

  TensorView optional_bias(std::string_view scope, std::string_view name, int size) {
    const std::string bias = fmt::format("{}{}.bias", scope, name);
    return has(bias) ? shaped(bias, 1, size) : TensorView{};
  }

  Affine norm(std::string_view scope, std::string_view name, int size) {
    return {shaped(weight_name(scope, name), 1, size),
            model_.norm == NormKind::kLayer ? optional_bias(scope, name, size) : TensorView{}};
  }

  Affine matrix(std::string_view scope, std::string_view name, int outputs, int inputs) {
    const std::string weight = weight_name(scope, name);
    return {names_.transposed ? shaped(weight, inputs, outputs).transposed() : shaped(weight, outputs, inputs),
            optional_bias(scope, name, outputs)};
  }

  // Some of a fused matrix's outputs.
  Affine part_of(const Affine& fused, int first, int count) const {
    Affine part{.weight = fused.weight.slice(first, count)};
    if (!fused.bias) return part;
    const DTypeInfo& type = info(fused.bias.type);
    if (type.block_values > 1) {
      throw Error("{}: a fused bias has type {}; it must be BF16, F16 or F32", files_.path().string(), type.name);
    }
    part.bias = {type.type, 1, count, fused.bias.data + first * type.block_bytes};
    return part;
  }

  void read_qkv(const std::string& scope, LayerTensors& layer) {
    const int queries = model_.heads * model_.head_dim;
    const int keys = model_.kv_heads * model_.head_dim;
    if (names_.query.empty() || has(weight_name(scope, names_.fused_qkv))) {
      const Affine fused = matrix(scope, names_.fused_qkv, queries + 2 * keys, model_.hidden);
      layer.query = part_of(fused, 0, queries);
      layer.key = part_of(fused, queries, keys);
      layer.value = part_of(fused, queries + keys, keys);
    } else {
      layer.query = matrix(scope, names_.query, queries, model_.hidden);
      layer.key = matrix(scope, names_.key, keys, model_.hidden);
      layer.value = matrix(scope, names_.value, keys, model_.hidden);
    }
  }

  LayerTensors read_layer(int index) {
    const std::string scope = fmt::format("{}{}{}.", root_, names_.layer, index);
    LayerTensors layer;
    layer.attention_norm = norm(scope, names_.attention_norm, model_.hidden);
    read_qkv(scope, layer);
    if (family_.head_norms) {
      layer.query_norm = norm(scope, names_.query_norm, model_.head_dim);
      layer.key_norm = norm(scope, names_.key_norm, model_.head_dim);
    }
    layer.attention_out = matrix(scope, names_.attention_out, model_.hidden, model_.heads * model_.head_dim);
    layer.ffn_norm = norm(scope, names_.ffn_norm, model_.hidden);
    if (family_.gated) layer.gate = matrix(scope, names_.gate, model_.ffn, model_.hidden);
    layer.up = matrix(scope, names_.up, model_.ffn, model_.hidden);
    layer.down = matrix(scope, names_.down, model_.hidden, model_.ffn);
    return layer;
  }

  // A tied pair may be stored under either name or under both. If both are there and differ, both count.
  void read_embedding_and_output(Checkpoint& checkpoint) {
    const bool may_tie =
        files_.gguf() || Config::of_json(files_, "config.json").flag("tie_word_embeddings", family_.tied_by_default);
    const std::string output = weight_name("", names_.output);
    std::string embedding = weight_name(root_, names_.embedding);
    if (may_tie && !files_.gguf() && !has(embedding) && has(output)) embedding = output;

    const int64_t vocabulary = take(embedding).rows;
    if (vocabulary < 1 || vocabulary > kMaxVocabulary) {
      throw failure(embedding, fmt::format("has {} rows; it must have from 1 to {}", vocabulary, kMaxVocabulary));
    }
    checkpoint.architecture.vocabulary = static_cast<int>(vocabulary);
    checkpoint.embedding = shaped(embedding, vocabulary, model_.hidden);
    if (embedding == output || (may_tie && !has(output))) return;

    checkpoint.output = shaped(output, vocabulary, model_.hidden);
    if (may_tie && same_values(checkpoint.output, checkpoint.embedding)) {
      files_.release(checkpoint.output);
      checkpoint.output = {};
    }
  }

  void refuse_leftovers() const {
    for (const auto& entry : files_.tensors()) {
      const std::string& name = entry.first;
      const auto ends_name = [&](const char* end) { return name.ends_with(end); };
      if (taken_.contains(name) || std::ranges::any_of(kBuffers, ends_name)) continue;
      throw failure(name, fmt::format("is no part of a plain {} model of {} layers; this variant is not supported",
                                      family_.name, model_.layers));
    }
  }

  const ModelFiles& files_;
  const Family& family_;
  const TensorNames& names_;
  Architecture model_;
  std::string_view root_;
  std::set<std::string> taken_;
};

}  // namespace

std::vector<TensorView> Checkpoint::tensors() const {
  std::vector all{embedding, positions, final_norm.weight, final_norm.bias, output};
  for (const LayerTensors& layer : layers) {
    for (const Affine& part : {layer.attention_norm, layer.query, layer.key, layer.value, layer.query_norm,
                               layer.key_norm, layer.attention_out, layer.ffn_norm, layer.gate, layer.up, layer.down}) {
      all.insert(all.end(), {part.weight, part.bias});
    }
  }
  std::erase_if(all, [](const TensorView& tensor) { return !tensor; });
  return all;
}

uint64_t Checkpoint::weights_bytes() const {
  uint64_t bytes = 0;
  for (const TensorView& tensor : tensors()) bytes += tensor.size_bytes();
  return bytes;
}

void widen_output_after_layer_norm(Checkpoint& checkpoint) {
  const TensorView stored = checkpoint.output ? checkpoint.output : checkpoint.embedding;
  if (checkpoint.architecture.norm != NormKind::kLayer || !is_quantized(stored.type)) return;
  checkpoint.widened_output = std::make_shared<const std::vector<float>>(dequantize(stored));
  checkpoint.output = {DType::kF32, stored.rows, stored.columns,
                       std::as_bytes(std::span(*checkpoint.widened_output)).data()};
}

Checkpoint read_checkpoint(const ModelFiles& files) {
  files.expect_weights();
  Checkpoint checkpoint = CheckpointReader(files, family_of(files)).read();
  widen_output_after_layer_norm(checkpoint);
  return checkpoint;
}

}  // namespace pagoda
