// The settings in PEFT's adapter_config.json.
#pragma once

#include <memory>
#include <string_view>

namespace pagoda {

class Folder;

inline constexpr std::string_view kAdapterConfigFile = "adapter_config.json";

// A module is known by its name in transformers, such as "model.layers.0.self_attn.q_proj".
class AdapterConfig {
 public:
  // Throws an Error for a setting that would change the answers, and that we lack.
  explicit AdapterConfig(const Folder& folder);
  ~AdapterConfig();

  int rank_of(std::string_view module) const;
  float scale_of(std::string_view module) const;

 private:
  class Patterned;

  std::unique_ptr<Patterned> ranks_;
  std::unique_ptr<Patterned> alphas_;
  bool rank_stabilised_ = false;
};

}  // namespace pagoda
