#include "model/checkpoint_reader.h"

#include "formats/model_files.h"
#include "kernels/codec.h"
#include "model/family.h"
#include "model/tensor_source.h"

namespace pagoda {
namespace {

constexpr uint64_t kMxfp4Values = 32;

bool says_mxfp4(const Config& config) {
  return config.section("quantization_config").text("quant_method", "") == "mxfp4";
}

class CheckpointReader {
 public:
  CheckpointReader(const ModelFiles& files, const Family& family, const Architecture& model, TensorSource& source)
      : files_(files),
        family_(family),
        names_(spelling_of(files, family).tensors),
        model_(model),
        config_(settings_of(files, family)),
        source_(source),
        attention_bias_(config_.flag("attention_bias", false)),
        ffn_bias_(config_.flag("mlp_bias", false)) {
    for (const std::string_view root : names_.roots) {
      if (root_.empty() && source_.has(weight_of(fmt::format("{}{}", root, names_.final_norm)), true)) root_ = root;
    }
  }

  bool may_tie() const { return files_.gguf() || config_.flag("tie_word_embeddings", false); }

  Checkpoint read(bool needs_output) {
    Checkpoint checkpoint{.files = &files_, .architecture = model_, .norm_offset = names_.norm_offset};
    read_embedding_and_output(checkpoint, needs_output);
    if (family_.learned_positions) {
      checkpoint.positions =
          source_.take(weight_of(join(root_, names_.positions)), shape(model_.context, model_.hidden));
    }
    for (int layer = 0; layer < model_.layers; ++layer) {
      const std::string scope = fmt::format("{}{}{}.", root_, names_.layer, layer);
      read_attention(scope, checkpoint.layers.emplace_back());
      read_feed_forward(scope, checkpoint.layers.back());
    }
    checkpoint.final_norm = norm(join(root_, names_.final_norm), model_.hidden);
    return checkpoint;
  }

 private:
  static std::string join(std::string_view scope, std::string_view name) { return std::string(scope).append(name); }
  static std::string weight_of(std::string_view name) { return join(name, ".weight"); }
  static Shape shape(auto... sizes) { return {static_cast<uint64_t>(sizes)...}; }

  // Backends take biases as floats, and parts of them.
  TensorView floats(const std::string& name, const Shape& dimensions) {
    const TensorView tensor = source_.take(name, dimensions);
    if (!is_quantized(tensor.type)) return tensor;
    throw Error("{}: the tensor {} has type {}; it must be BF16, F16 or F32", files_.path().string(), name,
                info(tensor.type).name);
  }

  TensorView optional_bias(std::string_view name, const Shape& dimensions, bool implied) {
    const std::string bias = join(name, ".bias");
    return source_.has(bias, implied) ? floats(bias, dimensions) : TensorView{};
  }

  Affine norm(std::string_view name, int size) {
    return {source_.take(weight_of(name), shape(size)),
            model_.norm == NormKind::kLayer ? optional_bias(name, shape(size), true) : TensorView{}};
  }

  Affine matrix(std::string_view name, int outputs, int inputs, bool implies_bias) {
    return {names_.transposed ? floats(weight_of(name), shape(inputs, outputs)).transposed()
                              : source_.take(weight_of(name), shape(outputs, inputs)),
            optional_bias(name, shape(outputs), implies_bias)};
  }

  // Some of the outputs of a fused matrix, or of a stack of experts.
  static Affine part_of(const Affine& whole, int64_t first, int count) {
    Affine part{.weight = whole.weight.slice(first, count)};
    const DTypeInfo& type = info(whole.bias.type);
    if (whole.bias) part.bias = {type.type, 1, count, whole.bias.data + first * type.block_bytes};
    return part;
  }

  void read_qkv(const std::string& scope, LayerTensors& layer) {
    const int queries = model_.heads * model_.head_dim;
    const int keys = model_.kv_heads * model_.head_dim;
    const bool implies_bias = attention_bias_ || family_.qkv_bias;
    if (names_.query.empty() || source_.has(weight_of(join(scope, names_.fused_qkv)), false)) {
      const Affine fused = matrix(join(scope, names_.fused_qkv), queries + 2 * keys, model_.hidden, implies_bias);
      layer.query = part_of(fused, 0, queries);
      layer.key = part_of(fused, queries, keys);
      layer.value = part_of(fused, queries + keys, keys);
    } else {
      layer.query = matrix(join(scope, names_.query), queries, model_.hidden, implies_bias);
      layer.key = matrix(join(scope, names_.key), keys, model_.hidden, implies_bias);
      layer.value = matrix(join(scope, names_.value), keys, model_.hidden, implies_bias);
    }
  }

  void read_attention(const std::string& scope, LayerTensors& layer) {
    layer.attention_norm = norm(join(scope, names_.attention_norm), model_.hidden);
    read_qkv(scope, layer);
    if (family_.head_norms) {
      layer.query_norm = norm(join(scope, names_.query_norm), model_.head_dim);
      layer.key_norm = norm(join(scope, names_.key_norm), model_.head_dim);
    }
    if (family_.sinks) layer.sinks = source_.take(join(scope, names_.sinks), shape(model_.heads));
    layer.attention_out =
        matrix(join(scope, names_.attention_out), model_.hidden, model_.heads * model_.head_dim, attention_bias_);
    if (family_.after_norms) layer.after_attention_norm = norm(join(scope, names_.after_attention_norm), model_.hidden);
  }

  ExpertTensors gate_up_and_down(std::string_view scope) {
    return {family_.gated ? matrix(join(scope, names_.gate), model_.ffn, model_.hidden, ffn_bias_) : Affine{},
            matrix(join(scope, names_.up), model_.ffn, model_.hidden, ffn_bias_),
            matrix(join(scope, names_.down), model_.hidden, model_.ffn, ffn_bias_)};
  }

  void read_feed_forward(const std::string& scope, LayerTensors& layer) {
    layer.ffn_norm = norm(join(scope, names_.ffn_norm), model_.hidden);
    if (family_.after_norms) layer.after_ffn_norm = norm(join(scope, names_.after_ffn_norm), model_.hidden);
    if (family_.experts) return read_mixture(join(scope, names_.ffn), layer);
    const ExpertTensors dense = gate_up_and_down(join(scope, names_.ffn));
    std::tie(layer.gate, layer.up, layer.down) = std::tie(dense.gate, dense.up, dense.down);
  }

  void read_mixture(const std::string& scope, LayerTensors& layer) {
    layer.mixture = {.router = matrix(join(scope, names_.router), model_.experts, model_.hidden, ffn_bias_),
                     .active = model_.active_experts,
                     .renormalised = model_.renormalises_experts,
                     .activation = model_.activation};
    switch (names_.expert_layout) {
      case ExpertLayout::kSeparate:
        return read_separate_experts(join(scope, names_.experts), layer.mixture.experts);
      case ExpertLayout::kStacked:
        return read_stacked_experts(scope, layer.mixture.experts);
      case ExpertLayout::kPacked:
        return read_packed_experts(join(scope, names_.experts), layer);
    }
  }

  void read_separate_experts(const std::string& scope, std::vector<ExpertTensors>& experts) {
    const auto kind = [](const Affine& part) { return std::tuple(part.weight.type, bool(part.bias), part.bias.type); };
    const auto kinds = [&](const ExpertTensors& e) { return std::tuple(kind(e.gate), kind(e.up), kind(e.down)); };
    for (int expert = 0; expert < model_.experts; ++expert) {
      experts.push_back(gate_up_and_down(fmt::format("{}{}.", scope, expert)));
      if (kinds(experts.back()) == kinds(experts.front())) continue;
      throw Error("{}: the tensors of {}{} differ in type from those of expert 0; a layer's experts must be alike",
                  files_.path().string(), scope, expert);
    }
  }

  void read_stacked_experts(const std::string& scope, std::vector<ExpertTensors>& experts) {
    const auto stack = [&](std::string_view part, int outputs, int inputs) {
      const std::string name = fmt::format("{}{}{}", scope, part, names_.experts);
      return Affine{source_.take(weight_of(name), shape(model_.experts, outputs, inputs)),
                    optional_bias(name, shape(model_.experts, outputs), ffn_bias_)};
    };
    const int ffn = model_.ffn, hidden = model_.hidden;
    const ExpertTensors all{stack(names_.gate, ffn, hidden), stack(names_.up, ffn, hidden),
                            stack(names_.down, hidden, ffn)};
    for (int64_t expert = 0; expert < model_.experts; ++expert) {
      experts.push_back({part_of(all.gate, expert * ffn, ffn), part_of(all.up, expert * ffn, ffn),
                         part_of(all.down, expert * hidden, hidden)});
    }
  }

  // Each expert has `parts` matrices in the stack. Returns the types and shapes of one.
  Affine read_stack(const std::string& name, int parts, int outputs, int inputs, PackedStack& stack) {
    const TensorView biases = floats(name + "_bias", shape(model_.experts, parts * outputs));
    Affine part{{DType::kMXFP4, outputs, inputs, absent_values()}, {biases.type, 1, outputs, absent_values()}};
    stack.biases = biases.data;
    if (inputs % kMxfp4Values == 0 && source_.has(name + "_blocks", says_mxfp4(config_))) {
      const uint64_t blocks = inputs / kMxfp4Values;
      stack.values =
          source_.take_bytes(name + "_blocks", shape(model_.experts, parts * outputs, blocks, kMxfp4Values / 2));
      stack.exponents = source_.take_bytes(name + "_scales", shape(model_.experts, parts * outputs, blocks));
    } else {
      const TensorView values = floats(name, shape(model_.experts, inputs, parts * outputs));
      std::tie(part.weight.type, stack.values) = std::tie(values.type, values.data);
    }
    return part;
  }

  void read_packed_experts(const std::string& scope, LayerTensors& layer) {
    PackedExperts& packed = layer.packed.emplace();
    const Affine gate_or_up = read_stack(scope + "gate_up_proj", 2, model_.ffn, model_.hidden, packed.gate_up);
    const Affine down = read_stack(join(scope, names_.down), 1, model_.hidden, model_.ffn, packed.down);
    layer.mixture.experts.assign(model_.experts, {gate_or_up, gate_or_up, down});
  }

  // A tied pair may be stored under either name or under both. The output lies beside the root's last part.
  void read_embedding_and_output(Checkpoint& checkpoint, bool needs_output) {
    const std::string_view beside_root = root_.ends_with(".model.") ? root_.substr(0, root_.rfind("model.")) : "";
    const std::string output = weight_of(join(beside_root, names_.output));
    const bool has_output = source_.has(output, !may_tie());
    std::string embedding = weight_of(join(root_, names_.embedding));
    if (may_tie() && !files_.gguf() && has_output && !source_.has(embedding, true)) embedding = output;

    checkpoint.architecture.vocabulary = source_.count_rows(embedding);
    const Shape dimensions = shape(checkpoint.architecture.vocabulary, model_.hidden);
    checkpoint.embedding = source_.take(embedding, dimensions);
    checkpoint.can_generate = has_output || may_tie();
    if (has_output ? embedding != output : !may_tie() && needs_output)
      checkpoint.output = source_.take(output, dimensions);
  }

  const ModelFiles& files_;
  const Family& family_;
  const TensorNames& names_;
  const Architecture& model_;
  Config config_;
  TensorSource& source_;
  bool attention_bias_;
  bool ffn_bias_;
  std::string_view root_;
};

// Most models that do not say are in 16 bits.
DType stated_type(const Config& config) {
  const std::string name = config.text(config.has("dtype") ? "dtype" : "torch_dtype", "");
  return name == "float32" ? DType::kF32 : name == "float16" ? DType::kF16 : DType::kBF16;
}

}  // namespace

StoredCheckpoint take_stored_tensors(const ModelFiles& files, bool needs_output) {
  const Family& family = family_of(files);
  const Architecture model = read_architecture(files, family);
  StoredTensors source(files, model);
  CheckpointReader reader(files, family, model, source);
  StoredCheckpoint stored{reader.read(needs_output), reader.may_tie()};
  source.refuse_leftovers(family);
  return stored;
}

ImpliedCheckpoint imply_tensors(const ModelFiles& files) {
  const Family& family = family_of(files);
  const Architecture model = read_architecture(files, family);
  ImpliedTensors source(stated_type(Config::of_json(files, "config.json")),
                        settings_of(files, family).integer("vocab_size", 1, kMaxVocabulary));
  Checkpoint checkpoint = CheckpointReader(files, family, model, source).read(/*needs_output=*/true);
  return {std::move(checkpoint), std::move(source.headers)};
}

}  // namespace pagoda
