// A model on disk, in either format: its settings and its tensors, mapped into memory but not yet read.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/tensor.h"
#include "formats/gguf_metadata.h"

namespace pagoda {

// Safe to read from several threads. Errors name the file and the cause.
class ModelFiles {
 public:
  using Tensors = std::map<std::string, TensorView, std::less<>>;

  // Opens a Hugging Face folder or a GGUF file, and checks that every tensor lies inside its file.
  explicit ModelFiles(const std::filesystem::path& path);
  ~ModelFiles();

  const std::filesystem::path& path() const;
  const Tensors& tensors() const;

  // The name of the tensor's type, if the files hold it in one that `tensors` cannot show.
  std::optional<std::string> unreadable_type(std::string_view tensor) const;

  // Files with only settings or a tokenizer can be opened. For those, this throws an Error that says what is missing.
  void expect_weights() const;

  // Null for a folder.
  const GgufMetadata* gguf() const;

  // One of a folder's small JSON files, such as "config.json", with its keys sorted. An empty object where there is
  // no such file.
  Json read_json(std::string_view name) const;

  // Lets the system take back the memory that reading this tensor made resident. It can still be read again.
  void release(const TensorView& tensor) const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace pagoda
