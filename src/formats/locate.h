// From the MODEL that a user types to files on this machine.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "formats/model_files.h"

namespace pagoda {

struct LocatedModel {
  std::filesystem::path path;  // a folder or a GGUF file
  std::string name;            // in the API: the hub name, or the file's or folder's own
};

// `model` is a folder, a GGUF file, `org/name` or `org/name:Q4_K_M`. What the hub has and Hugging Face's cache lacks
// is downloaded, with progress on standard error, once `check` has passed its headers.
LocatedModel locate_model(std::string_view model, const ModelCheck& check);

struct PeekedModel {
  std::unique_ptr<ModelFiles> files;
  std::string name;
};

// The same without a download: of a model that is only on the hub, the settings and headers are fetched.
PeekedModel peek_model(std::string_view model);

}  // namespace pagoda
