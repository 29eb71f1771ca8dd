#include "model/adapter.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <set>

#include "formats/diagnose.h"
#include "formats/model_files.h"
#include "formats/safetensors.h"
#include "kernels/codec.h"
#include "model/adapter_config.h"
#include "model/family.h"

namespace pagoda {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAdapterWeightsFile = "adapter_model.safetensors";
constexpr std::string_view kWrapper = "base_model.model.";  // PEFT puts it before each module's name
constexpr std::string_view kDown = ".lora_A.weight", kUp = ".lora_B.weight", kFrozen = ".base_layer.weight";

// The squared error, relative to a row's own size, up to which two rows are one and the same but for quantisation.
constexpr double kSameRowError = 0.25;

struct Storage {
  std::unique_ptr<Folder> folder;
  std::unique_ptr<WeightsFile> file;
  std::deque<std::vector<std::byte>> permuted;
};

// A matrix that an adapter may update.
struct Target {
  std::vector<LowRank>* updates;
  int64_t first_output, outputs, inputs;
  bool is_rotated = false;  // by RoPE
};

// By the modules' names in transformers, without the root.
std::map<std::string, Target, std::less<>> list_targets(Checkpoint& checkpoint, const TensorNames& names) {
  std::map<std::string, Target, std::less<>> targets;
  const TensorView& embedding = checkpoint.embedding;
  targets[std::string(names.output)] = {&checkpoint.output_updates, 0, embedding.rows, embedding.columns};
  for (int index = 0; index < std::ssize(checkpoint.layers); ++index) {
    LayerTensors& layer = checkpoint.layers[index];
    const auto add = [&](std::string_view scope, std::string_view name, const Target& target) {
      if (!name.empty() && target.outputs > 0)
        targets[fmt::format("{}{}.{}{}", names.layer, index, scope, name)] = target;
    };
    const auto whole = [](std::vector<LowRank>& updates, const Affine& matrix) {
      return Target{&updates, 0, matrix.weight.rows, matrix.weight.columns};
    };
    const int64_t queries = layer.query.weight.rows, keys = layer.key.weight.rows, hidden = embedding.columns;
    add("", names.query, {&layer.updates.qkv, 0, queries, hidden, true});
    add("", names.key, {&layer.updates.qkv, queries, keys, hidden, true});
    add("", names.value, {&layer.updates.qkv, queries + keys, keys, hidden});
    add("", names.fused_qkv, {&layer.updates.qkv, 0, queries + 2 * keys, hidden});
    add("", names.attention_out, whole(layer.updates.attention_out, layer.attention_out));
    add(names.ffn, names.gate, whole(layer.updates.gate, layer.gate));
    add(names.ffn, names.up, whole(layer.updates.up, layer.up));
    add(names.ffn, names.down, whole(layer.updates.down, layer.down));
  }
  return targets;
}

// Orders each head's rows as a GGUF base has them, in which RoPE's pairs (i, i + half) are neighbours.
std::vector<std::byte> interleave_rows(const TensorView& tensor, int head_dim) {
  std::vector<std::byte> bytes(tensor.size_bytes());
  for (int64_t row = 0; row < tensor.rows; ++row) {
    const int64_t within = row % head_dim;
    const int64_t source = row - within + within / 2 + within % 2 * (head_dim / 2);
    std::memcpy(&bytes[row * tensor.row_bytes()], tensor.row(source), tensor.row_bytes());
  }
  return bytes;
}

bool same_rows(const TensorView& a, const TensorView& b) {
  if (a.rows != b.rows || a.columns != b.columns) return false;
  for (int64_t row = 0; row < a.rows; ++row) {
    const std::vector<float> ours = dequantize(a.slice(row, 1)), theirs = dequantize(b.slice(row, 1));
    double error = 0, size = 0;
    for (size_t i = 0; i < ours.size(); ++i) {
      error += (ours[i] - theirs[i]) * (ours[i] - theirs[i]);
      size += ours[i] * ours[i];
    }
    if (error > kSameRowError * size + 1e-6) return false;
  }
  return true;
}

class AdapterReader {
 public:
  AdapterReader(Checkpoint& checkpoint, Storage& storage)
      : checkpoint_(checkpoint),
        storage_(storage),
        names_(family_of(*checkpoint.files).in_folder.tensors),
        targets_(list_targets(checkpoint, names_)),
        config_(*storage.folder) {
    if (!storage.folder->has(kAdapterWeightsFile) && storage.folder->has("adapter_model.bin")) {
      throw Error("{}: PyTorch files are not supported; have PEFT save the adapter as safetensors",
                  storage.folder->path().string());
    }
    storage.file = storage.folder->open(kAdapterWeightsFile);
    read_safetensors(*storage.file, index_);
    if (!index_.cut_off.empty()) throw Error("{}", index_.cut_off);
  }

  // The checkpoint changes only once the whole adapter is known to be good.
  void add() {
    for (const auto& [name, header] : index_.headers) {
      if (!is_not_text(names_, name)) read_tensor(name);
    }
    if (updates_.empty()) throw Error("{}: the file holds no LoRA matrices for the text model", path());
    for (const auto& [list, update] : updates_) list->push_back(update);
  }

 private:
  std::string path() const { return storage_.file->path().string(); }

  [[noreturn]] void refuse(std::string_view tensor, std::string_view what) const {
    throw Error("{}: the tensor {} {}", path(), excerpt(tensor), what);
  }

  void read_tensor(std::string_view name) {
    const auto before = [&](std::string_view end) { return name.substr(0, name.size() - end.size()); };
    if (name.ends_with(kDown)) return read_update(before(kDown));
    if (name.ends_with(kUp) && index_.headers.contains(std::string(before(kUp)).append(kDown))) return;
    if (name.ends_with(fmt::format("{}{}", names_.output, kFrozen))) return check_frozen_output(name);
    refuse(name,
           "is no LoRA matrix of a linear layer, and nothing else is supported; merge the adapter into its base model, "
           "and serve that");
  }

  // PEFT saves the output matrix along with its update, in case tokens were added.
  void check_frozen_output(std::string_view name) const {
    const TensorView base = checkpoint_.output ? checkpoint_.output : checkpoint_.embedding;
    if (!same_rows(base, floats(name, base.rows, base.columns))) {
      refuse(name,
             "differs from the base model's; merge the adapter into the model that it was trained on, and serve that");
    }
    checkpoint_.files->release(base);
    storage_.file->mapped()->release(storage_.file->mapped()->bytes());
  }

  std::string_view without_root(std::string_view module) const {
    size_t longest = 0;
    for (const std::string_view root : names_.roots)
      longest = std::max(longest, module.starts_with(root) ? root.size() : 0);
    return module.ends_with(fmt::format(".{}", names_.output)) ? names_.output : module.substr(longest);
  }

  const Target& target_of(std::string_view module) const {
    if (const auto target = targets_.find(without_root(module)); target != targets_.end()) return target->second;
    const Architecture& model = checkpoint_.architecture;
    throw Error(
        "{}: the adapter updates {}, {}", path(), excerpt(module),
        model.experts > 0 && module.find(names_.ffn) != module.npos
            ? "and adapters on experts and routers are not supported; merge it into its base model, and serve that"
            : fmt::format("which a {} model of {} layers lacks; give the base model that it was trained on",
                          model.family, model.layers));
  }

  TensorView floats(std::string_view name, int64_t rows, int64_t columns) const {
    const auto entry = index_.views.find(name);
    if (!index_.headers.contains(name)) refuse(name, "is missing");
    if (entry == index_.views.end() || is_quantized(entry->second.type)) refuse(name, "must be BF16, F16 or F32");
    const TensorView& tensor = entry->second;
    if (tensor.rows == rows && tensor.columns == columns) return tensor;
    refuse(name,
           fmt::format(
               "is {} x {}, but the base model and {} call for {} x {}; give the base model that it was trained on",
               tensor.rows, tensor.columns, kAdapterConfigFile, rows, columns));
  }

  void read_update(std::string_view stem) {
    const std::string_view module = stem.substr(stem.starts_with(kWrapper) ? kWrapper.size() : 0);
    const Target& target = target_of(module);
    if (!updated_.insert(&target).second) throw Error("{}: the adapter updates {} twice", path(), excerpt(module));
    const int rank = config_.rank_of(module);
    LowRank update{.adapter = checkpoint_.adapters,
                   .first_output = static_cast<int>(target.first_output),
                   .down = floats(std::string(stem).append(kDown), rank, target.inputs),
                   .up = floats(std::string(stem).append(kUp), target.outputs, rank),
                   .scale = config_.scale_of(module)};
    if (const Architecture& model = checkpoint_.architecture; target.is_rotated && model.ropes[0].interleaved) {
      update.up.data = storage_.permuted.emplace_back(interleave_rows(update.up, model.head_dim)).data();
    }
    updates_.emplace_back(target.updates, update);
  }

  const Checkpoint& checkpoint_;
  Storage& storage_;
  const TensorNames& names_;
  std::map<std::string, Target, std::less<>> targets_;
  AdapterConfig config_;
  TensorIndex index_;
  std::set<const Target*> updated_;
  std::vector<std::pair<std::vector<LowRank>*, LowRank>> updates_;
};

fs::path folder_of(const fs::path& path) {
  if (path.filename() == kAdapterWeightsFile || path.filename() == kAdapterConfigFile) return path.parent_path();
  if (std::error_code failure; fs::exists(path / kAdapterConfigFile, failure)) return path;
  throw Error("{}: not a folder with {} and {}; give an adapter as PEFT saves it", path.string(), kAdapterConfigFile,
              kAdapterWeightsFile);
}

}  // namespace

AddedAdapter add_adapter(Checkpoint& checkpoint, const fs::path& path) {
  const fs::path folder = folder_of(path);
  auto storage = std::make_shared<Storage>(local_folder(folder));
  AdapterReader(checkpoint, *storage).add();
  checkpoint.adapter_storage.push_back(std::move(storage));
  return {checkpoint.adapters++, {folder / kAdapterConfigFile, folder / kAdapterWeightsFile}};
}

}  // namespace pagoda
