// The replies of /v1/models.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace pagoda {

struct ModelCard {
  std::string id;
  int64_t created = 0;  // Unix time
  int context_tokens = 0;
  std::string parent;  // an adapter's base model
};

std::string model_json(const ModelCard& card);
std::string model_list_json(std::span<const ModelCard> cards);

}  // namespace pagoda
