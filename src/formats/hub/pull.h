// Getting a model from the hub, or from the cache alone when the hub is out of reach.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "formats/hub/settings.h"
#include "formats/model_files.h"

namespace pagoda::hub {

struct ModelName {
  std::string repository;  // org/name
  std::string tag;         // empty for none
};

// Returns the model's folder or GGUF file in the cache. Errors leave it to the caller to name the model.
std::filesystem::path pull(const Settings& settings, const ModelName& name, const ModelCheck& check);

// The model in the cache, or else its settings and headers on the hub.
std::unique_ptr<ModelFiles> peek(const Settings& settings, const ModelName& name);

}  // namespace pagoda::hub
