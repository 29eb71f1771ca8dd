// From the MODEL that a user types to files on this machine.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace pagoda {

struct LocatedModel {
  std::filesystem::path path;  // a folder or a GGUF file
  std::string name;            // in the API: the hub name, or the file's or folder's own
};

// `model` is a folder, a GGUF file, `org/name` or `org/name:Q4_K_M`. What the hub has and Hugging Face's cache lacks
// is downloaded, with progress on standard error.
LocatedModel locate_model(std::string_view model);

}  // namespace pagoda
