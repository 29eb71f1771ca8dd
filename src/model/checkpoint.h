// A model's tensors by their role, whatever their family and file format call them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/tensor.h"
#include "kernels/backend.h"
#include "model/architecture.h"

namespace pagoda {

class ModelFiles;

struct LayerTensors {
  Affine attention_norm, query, key, value, query_norm, key_norm, attention_out;
  Affine ffn_norm, gate, up, down;
};

// Every shape has been checked against the architecture. The files must outlive it.
struct Checkpoint {
  const ModelFiles* files = nullptr;  // none for a model that was made in memory
  Architecture architecture;
  TensorView embedding;
  TensorView positions;  // learned position embeddings, if any
  std::vector<LayerTensors> layers;
  Affine final_norm;
  TensorView output;                                         // empty when it is tied to the embedding
  std::shared_ptr<const std::vector<float>> widened_output;  // what `output` shows, if it is not in the files

  // All of the tensors above that it has, and their size.
  std::vector<TensorView> tensors() const;
  uint64_t weights_bytes() const;
};

// Products with quantised weights round their inputs to 8 bits. A final LayerNorm, as in GPT-2, leaves a few channels
// so large that this wipes out the rest, so the output matrix that follows one is turned into floats.
void widen_output_after_layer_norm(Checkpoint& checkpoint);

// Throws an Error that names the file and what is unsupported, missing or misshapen.
Checkpoint read_checkpoint(const ModelFiles& files);

}  // namespace pagoda
