#include "model/checkpoint.h"

#include <cstring>

#include "base/names.h"
#include "formats/model_files.h"
#include "formats/pooling.h"
#include "kernels/codec.h"
#include "model/checkpoint_reader.h"

namespace pagoda {
namespace {

class TensorList {
 public:
  void add(TensorView tensor, std::optional<DType> conversion = {}) {
    tensor.type = converted_type(tensor, conversion);
    if (tensor) tensors_.push_back(tensor);
  }

  void add(std::initializer_list<Affine> parts, std::optional<DType> conversion = {}) {
    for (const Affine& part : parts) {
      add(part.weight, conversion);
      add(part.bias);
    }
  }

  void add(const std::vector<LowRank>& updates) {
    for (const LowRank& update : updates) tensors_.insert(tensors_.end(), {update.down, update.up});
  }

  void add(const LayerTensors& layer, std::optional<DType> conversion) {
    add(layer.sinks);
    add({layer.attention_norm, layer.query_norm, layer.key_norm, layer.after_attention_norm, layer.ffn_norm,
         layer.after_ffn_norm, layer.mixture.router});
    add({layer.query, layer.key, layer.value, layer.attention_out, layer.gate, layer.up, layer.down}, conversion);
    for (const ExpertTensors& expert : layer.mixture.experts) add({expert.gate, expert.up, expert.down}, conversion);
    const LayerUpdates& updates = layer.updates;
    for (const auto* list : {&updates.qkv, &updates.attention_out, &updates.gate, &updates.up, &updates.down})
      add(*list);
  }

  std::vector<TensorView> take() && { return std::move(tensors_); }

 private:
  std::vector<TensorView> tensors_;
};

bool same_values(const TensorView& a, const TensorView& b) {
  return a.type == b.type && std::memcmp(a.data, b.data, a.size_bytes()) == 0;
}

// If the config ties the output, and yet one is stored that differs from the embedding, both count.
Checkpoint read(const ModelFiles& files, bool reads_values) {
  files.expect_weights();
  const std::optional<Pooling> pooling = read_pooling(files);
  auto [checkpoint, may_tie] = take_stored_tensors(files, /*needs_output=*/!pooling);
  checkpoint.pooling = pooling;
  if (checkpoint.output && may_tie &&
      (reads_values ? same_values(checkpoint.output, checkpoint.embedding) : !files.gguf())) {
    files.release(checkpoint.output);
    checkpoint.output = {};
  }
  widen_output_after_layer_norm(checkpoint);
  return std::move(checkpoint);
}

}  // namespace

std::vector<TensorView> Checkpoint::tensors() const {
  TensorList list;
  list.add(embedding, conversions.embedding);
  list.add(output, conversions.output);
  list.add(output_updates);
  for (const TensorView& tensor : {positions, final_norm.weight, final_norm.bias}) list.add(tensor);
  for (const LayerTensors& layer : layers) list.add(layer, conversions.layers);
  return std::move(list).take();
}

uint64_t Checkpoint::weights_bytes() const {
  uint64_t bytes = 0;
  for (const TensorView& tensor : tensors()) bytes += tensor.size_bytes();
  return bytes;
}

DType converted_type(const TensorView& matrix, std::optional<DType> conversion) {
  if (!conversion || matrix.columns % info(*conversion).block_values != 0) return matrix.type;
  return is_quantized(matrix.type) && is_quantized(*conversion) ? matrix.type : *conversion;
}

Checkpoint read_checkpoint(const ModelFiles& files) { return read(files, files.has_values()); }

Checkpoint read_checkpoint_headers(const ModelFiles& files) { return read(files, /*reads_values=*/false); }

void widen_output_after_layer_norm(Checkpoint& checkpoint) {
  const TensorView stored = checkpoint.output ? checkpoint.output : checkpoint.embedding;
  if (checkpoint.architecture.norm != NormKind::kLayer || !is_quantized(stored.type)) return;
  checkpoint.output = stored;
  checkpoint.conversions.output = DType::kF32;
}

void quantize_on_load(Checkpoint& checkpoint, DType type) {
  checkpoint.conversions.layers = type;
  if (checkpoint.architecture.norm == NormKind::kLayer) return;  // the output stays in floats
  checkpoint.conversions.embedding = checkpoint.conversions.output = DType::kQ8_0;
}

DType parse_weight_type(std::string_view text) {
  for (const DType type : {DType::kQ8_0, DType::kQ4_0}) {
    if (lower_case(text) == lower_case(info(type).name)) return type;
  }
  throw Error("'{}' is not a type that weights can be quantised to; write q8_0 or q4_0", text);
}

}  // namespace pagoda
