// The tiny golden models: copies with changes, and how far their logits are from the references.
#pragma once

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "formats/model_files.h"
#include "kernels/reference/specimens.h"
#include "model/family.h"
#include "model/model.h"
#include "support/files.h"
#include "support/model_writers.h"

namespace pagoda::test {

inline const std::vector<std::string> kFamilies{"llama",   "mistral", "qwen2",   "qwen3", "qwen3_moe",
                                                "smollm3", "gemma3",  "gpt_oss", "gpt2"};

inline Json golden_json(const std::string& name) { return Json::parse(read_text_file(golden(name))); }

inline std::string safetensors_of(const TensorHeaders& tensors) {
  SafetensorsWriter writer;
  for (const auto& [name, tensor] : tensors) {
    writer.tensor(name, {tensor.shape.begin(), tensor.shape.end()}, tensor.type,
                  {reinterpret_cast<const char*>(tensor.data), tensor.size_bytes});
  }
  return writer.bytes();
}

// A golden folder whose settings and tensors a test can change.
class Variant {
 public:
  explicit Variant(const std::string& family, const Json& changes = Json::object())
      : source_(golden("models/" + family)),
        config(golden_json("models/" + family + "/config.json")),
        tensors(source_.headers()) {
    config.update(changes);
  }

  const ModelFiles& files() {
    dir.write("config.json", config.dump());
    if (!tensors.empty()) dir.write("model.safetensors", safetensors_of(tensors));
    return files_.emplace(dir.path());
  }

  Checkpoint read() { return read_checkpoint(files()); }

  Architecture architecture() {
    const ModelFiles& opened = files();
    return read_architecture(opened, family_of(opened));
  }

  // Replaces the start of every name that has it.
  void rename(std::string_view from, const std::string& to) {
    TensorHeaders renamed;
    for (const auto& [name, tensor] : tensors)
      renamed[name.starts_with(from) ? to + name.substr(from.size()) : name] = tensor;
    tensors = renamed;
  }

 private:
  ModelFiles source_;
  std::optional<ModelFiles> files_;

 public:
  ScratchDir dir;
  Json config;
  TensorHeaders tensors;
};

// The worst error in a model's logits, against a reference's `tokens`, `positions` and `logits`. Pages are in no order.
inline double logit_error(const Checkpoint& checkpoint, Backend& backend, const Json& reference,
                          int adapter = kNoAdapter) {
  constexpr int kPagesEach = 4;
  const auto tokens = reference.at("tokens").get<std::vector<TokenId>>();
  Model model(checkpoint, backend, kPagesEach * checkpoint.architecture.layers, 1);
  const auto groups = static_cast<int>(model.groups().size());
  std::vector<PageId> table;
  table.reserve(kPagesEach * groups);
  for (int page = 0; page < kPagesEach * groups; ++page) table.push_back(static_cast<PageId>(page));
  std::shuffle(table.begin(), table.end(), std::mt19937(1));

  const Sampling sampling;
  double worst = 0;
  int done = 0;
  for (size_t i = 0; i < reference.at("positions").size(); ++i) {
    const int end = reference["positions"][i].get<int>() + 1;
    const Chunk chunk{std::span(tokens).subspan(done, end - done), done, table, groups, adapter};
    model.step({.chunks = {chunk}, .draws = {{0, &sampling}}});
    worst = std::max(worst, relative_error(model.logits(0), reference["logits"][i].get<std::vector<float>>()));
    done = end;
  }
  return done > 0 ? worst : INFINITY;
}

inline Json logits_of(const std::string& model) { return golden_json("models/" + model + ".logits.json"); }

inline constexpr double kTwinError = 1e-4;  // the plain twin computes in 32 bits, as the references did

}  // namespace pagoda::test
