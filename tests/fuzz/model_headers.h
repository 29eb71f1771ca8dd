// A model's files in memory, and all that is read of a model before its weights.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace pagoda::fuzz {

using Contents = std::map<std::string, std::string, std::less<>>;  // by the file's name

// `entry` is as for ModelFiles. Each weights file is read as it is, and again with room for the tensors behind it.
void read_model_headers(const Contents& contents, const std::string& entry);

}  // namespace pagoda::fuzz
