// A model in either format: its settings and its tensors, mapped into memory but not yet read.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/tensor.h"
#include "formats/folder.h"
#include "formats/gguf_metadata.h"
#include "formats/tensor_index.h"

namespace pagoda {

// Safe to read from several threads, if it is on this machine. Errors name the file and the cause.
class ModelFiles {
 public:
  using Tensors = std::map<std::string, TensorView, std::less<>>;

  // Reads the headers of a Hugging Face folder or of a GGUF file, with its other parts. A JSON file stands for a
  // folder that has nothing but that, as its config.json.
  explicit ModelFiles(const std::filesystem::path& path);

  // The same, for the file `entry` in `folder`, or for the whole folder if that is empty.
  ModelFiles(std::unique_ptr<Folder> folder, const std::string& entry);
  ~ModelFiles();

  const std::filesystem::path& path() const;
  const Folder& folder() const;

  // The files that decide what the model computes: its weights, and a folder's config.json.
  std::vector<std::filesystem::path> defining_files() const;

  const TensorHeaders& headers() const;
  const Tensors& tensors() const;  // those that are whole, and of a type that we have
  bool has_values() const;         // on the hub, tensors have only their types and shapes

  // These throw an Error that says what is amiss: unless any weights are stored in a way that we can read, and unless
  // they are also there, and whole.
  void expect_readable_types() const;
  void expect_weights() const;

  // Null for a folder.
  const GgufMetadata* gguf() const;

  // One of a folder's small JSON files, such as "config.json", with its keys sorted. An empty object where there is
  // no such file.
  Json read_json(std::string_view name) const;
  std::filesystem::path path_of(std::string_view name) const;

  // Lets the system take back the memory that reading these values made resident. They can still be read again.
  void release(const TensorView& tensor) const;
  void release_all() const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

// Throws an Error if the model is of no use. It may get files that have no values.
using ModelCheck = std::function<void(const ModelFiles&)>;

}  // namespace pagoda
