// Which of a repository's files make up the model.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace pagoda::hub {

struct Choice {
  std::string model;               // the GGUF file or its first part, or empty for the folder as a whole
  std::vector<std::string> files;  // weights last; the shards that an index names come on top
};

// `tag` names a GGUF file by its quantisation, in any letter case. Without one, safetensors go before GGUF. Throws an
// Error that says what the repository has instead.
Choice choose_files(const std::set<std::string>& files, std::string_view tag);

// The same choice's `model`, for a look at its headers. For that, a config.json is enough.
std::string choose_model(const std::set<std::string>& files, std::string_view tag);

}  // namespace pagoda::hub
