// The input is a JSON object with a model's files by name, of which a safetensors file is its header alone. Any other
// input is a safetensors file as it stands.

#include <nlohmann/json.hpp>

#include "formats/safetensors.h"
#include "fuzz/fuzz.h"
#include "fuzz/model_headers.h"

namespace pagoda::fuzz {

void try_input(std::string_view input) {
  const auto files = nlohmann::json::parse(input, nullptr, false);
  if (!files.is_object()) return read_model_headers({{std::string(kWeightsFile), std::string(input)}}, "");
  Contents contents;
  for (const auto& [name, value] : files.items()) {
    std::string& content = contents[name] = value.dump();
    const uint64_t length = content.size();
    if (name.ends_with(".safetensors")) content.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  }
  read_model_headers(contents, "");
}

}  // namespace pagoda::fuzz
