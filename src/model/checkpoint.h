// A model's tensors by their role, whatever their family and file format call them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/sampling.h"
#include "base/tensor.h"
#include "kernels/backend.h"
#include "model/architecture.h"
#include "model/packed_experts.h"

namespace pagoda {

class ModelFiles;

// What adapters add to each of a layer's products.
struct LayerUpdates {
  std::vector<LowRank> qkv, attention_out, gate, up, down;
};

struct LayerTensors {
  Affine attention_norm, query, key, value, query_norm, key_norm, attention_out, after_attention_norm;
  TensorView sinks;
  Affine ffn_norm, gate, up, down, after_ffn_norm;
  MixtureTensors mixture;               // if it has experts, in place of gate, up and down
  std::optional<PackedExperts> packed;  // if so, the values of the mixture's experts are here
  LayerUpdates updates;
};

// The types that matrices are given as they load. Only floats are quantised, and only in rows of whole blocks.
struct Conversions {
  std::optional<DType> embedding, output, layers;
};

// Every shape has been checked against the architecture. The files must outlive it.
struct Checkpoint {
  const ModelFiles* files = nullptr;  // none for a model that was made in memory
  Architecture architecture;
  TensorView embedding;
  TensorView positions;  // learned position embeddings, if any
  std::vector<LayerTensors> layers;
  Affine final_norm;
  TensorView output;      // empty when it is tied to the embedding
  float norm_offset = 0;  // to be added to the scales of every norm
  Conversions conversions;

  std::optional<Pooling> pooling;  // if it was made for embeddings
  bool can_generate = true;        // such a model may lack its output matrix

  int adapters = 0;
  std::vector<LowRank> output_updates;
  std::vector<std::shared_ptr<const void>> adapter_storage;  // what the updates show

  // The types and shapes of all that the backend will get, and their size.
  std::vector<TensorView> tensors() const;
  uint64_t weights_bytes() const;
};

// The type that `matrix` has once it is loaded.
DType converted_type(const TensorView& matrix, std::optional<DType> conversion);

// Throws an Error that names the file and what is unsupported, missing or misshapen.
Checkpoint read_checkpoint(const ModelFiles& files);

// The same without reading any weight. Where the config ties the output, one that is stored is taken for a copy.
Checkpoint read_checkpoint_headers(const ModelFiles& files);

// Products with quantised weights round their inputs to 8 bits. A final LayerNorm, as in GPT-2, leaves a few channels
// so large that this wipes out the rest, so the output matrix that follows one is turned into floats.
void widen_output_after_layer_norm(Checkpoint& checkpoint);

// Has the layers' float matrices loaded as Q8_0 or Q4_0, and the embedding and output as Q8_0.
void quantize_on_load(Checkpoint& checkpoint, DType type);

// "q8_0" or "q4_0", in any letter case. Throws Error.
DType parse_weight_type(std::string_view text);

}  // namespace pagoda
