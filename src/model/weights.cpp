#include "model/weights.h"

#include <algorithm>
#include <initializer_list>

#include "formats/model_files.h"
#include "kernels/codec.h"

namespace pagoda {
namespace {

class Loader {
 public:
  Loader(const Checkpoint& checkpoint, Backend& backend) : checkpoint_(checkpoint), backend_(backend) {}

  Norm norm(const Affine& tensors) {
    const Architecture& architecture = checkpoint_.architecture;
    return {architecture.norm, architecture.norm_epsilon, upload(dequantize(tensors.weight)),
            upload(dequantize(tensors.bias))};
  }

  // One product that gives the outputs of all `parts`, side by side.
  Linear linear(std::initializer_list<Affine> parts) {
    if (!parts.begin()->weight) return {};
    const bool has_bias = std::ranges::any_of(parts, [](const Affine& part) { return bool{part.bias}; });
    std::vector<TensorView> matrices;
    std::vector<float> bias;
    for (const Affine& part : parts) {
      matrices.push_back(part.weight);
      if (!has_bias) continue;
      const std::vector<float> values = part.bias ? dequantize(part.bias) : std::vector<float>(part.weight.rows);
      bias.insert(bias.end(), values.begin(), values.end());
    }
    Linear linear{backend_.load_matrix(matrices), upload(bias)};
    for (const TensorView& matrix : matrices) {
      if (checkpoint_.files) checkpoint_.files->release(matrix);
    }
    return linear;
  }

 private:
  Buffer upload(const std::vector<float>& values) {
    if (values.empty()) return nullptr;
    Buffer buffer = backend_.allocate(values.size());
    backend_.upload(values, buffer.get());
    return buffer;
  }

  const Checkpoint& checkpoint_;
  Backend& backend_;
};

}  // namespace

Weights load_weights(const Checkpoint& checkpoint, Backend& backend) {
  Loader load(checkpoint, backend);
  // The largest tensors go first, while there is the most room for a second copy.
  Weights weights{
      .embedding = load.linear({{checkpoint.embedding}}),
      .positions = load.linear({{checkpoint.positions}}),
      .untied_output = load.linear({{checkpoint.output}}),
      .final_norm = load.norm(checkpoint.final_norm),
  };
  for (const LayerTensors& layer : checkpoint.layers) {
    weights.layers.push_back({
        .attention_norm = load.norm(layer.attention_norm),
        .qkv = load.linear({layer.query, layer.key, layer.value}),
        .query_norm = load.norm(layer.query_norm),
        .key_norm = load.norm(layer.key_norm),
        .attention_out = load.linear({layer.attention_out}),
        .ffn_norm = load.norm(layer.ffn_norm),
        .gate = load.linear({layer.gate}),
        .up = load.linear({layer.up}),
        .down = load.linear({layer.down}),
    });
  }
  // Reading a tensor also maps its neighbours' pages, including those of tensors that were done.
  if (const ModelFiles* files = checkpoint.files) {
    for (const auto& [name, tensor] : files->tensors()) files->release(tensor);
  }
  return weights;
}

}  // namespace pagoda
