#include "formats/model_files.h"

#include <deque>

#include "formats/config.h"
#include "formats/diagnose.h"
#include "formats/gguf.h"
#include "formats/json_file.h"
#include "formats/safetensors.h"

namespace pagoda {
namespace {

namespace fs = std::filesystem;

// A link to nowhere counts as present, so that opening it reports the fault.
bool is_present(const fs::path& path) {
  std::error_code failure;
  const fs::file_type type = fs::symlink_status(path, failure).type();
  return type != fs::file_type::not_found;
}

std::set<std::string> weight_files(const fs::path& folder) {
  if (is_present(folder / kShardIndexFile)) return read_shard_names(folder / kShardIndexFile);
  if (is_present(folder / kWeightsFile)) return {std::string(kWeightsFile)};
  return {};
}

void check_not_quantised(const ModelFiles& files) {
  const Config config = Config::of_json(files, "config.json");
  if (!config.has("quantization_config")) return;
  const std::string method = config.section("quantization_config").text("quant_method", "unnamed");
  refuse_quantised(files.path() / "config.json", fmt::format("quantization_config has the method {}", excerpt(method)));
}

std::string advice_without_weights(const fs::path& folder) {
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
    const std::string name = entry.path().filename().string();
    if (name.ends_with(".gguf")) return fmt::format("to use {}, give that file's path", excerpt(name));
    if (name.starts_with("pytorch_model")) return "PyTorch files are not supported, so convert them to safetensors";
  }
  return "give a model's folder or a GGUF file";
}

}  // namespace

struct ModelFiles::Contents {
  fs::path path;
  std::deque<MappedFile> files;
  TensorIndex index;
  std::optional<GgufMetadata> gguf;
};

ModelFiles::ModelFiles(const fs::path& path) : contents_(std::make_unique<Contents>()) {
  contents_->path = path;
  if (std::error_code failure; !fs::is_directory(path, failure)) {
    contents_->gguf = read_gguf(contents_->files.emplace_back(path), contents_->index);
    return;
  }
  check_not_quantised(*this);
  for (const std::string& name : weight_files(path)) {
    read_safetensors(contents_->files.emplace_back(path / name), contents_->index);
  }
}

ModelFiles::~ModelFiles() = default;

const fs::path& ModelFiles::path() const { return contents_->path; }

const ModelFiles::Tensors& ModelFiles::tensors() const { return contents_->index.views; }

std::optional<std::string> ModelFiles::unreadable_type(std::string_view tensor) const {
  const auto entry = contents_->index.unreadable.find(tensor);
  if (entry == contents_->index.unreadable.end()) return std::nullopt;
  return entry->second;
}

void ModelFiles::expect_weights() const {
  if (contents_->files.empty()) {
    throw Error("{}: the folder has neither {} nor {}; {}", path().string(), kWeightsFile, kShardIndexFile,
                advice_without_weights(path()));
  }
  if (gguf() && tensors().empty()) throw Error("{}: the file holds no tensors; give a whole model", path().string());
}

const GgufMetadata* ModelFiles::gguf() const { return contents_->gguf ? &*contents_->gguf : nullptr; }

Json ModelFiles::read_json(std::string_view name) const {
  if (gguf() || !is_present(path() / name)) return Json::object();
  return read_json_object(path() / name);
}

void ModelFiles::release(const TensorView& tensor) const {
  if (tensor.size_bytes() == 0) return;
  const size_t span_bytes = tensor.transposed_stride ? (tensor.columns - 1) * tensor.transposed_stride +
                                                           tensor.rows * info(tensor.type).block_bytes
                                                     : tensor.size_bytes();
  for (const MappedFile& file : contents_->files) file.release({tensor.data, span_bytes});
}

}  // namespace pagoda
