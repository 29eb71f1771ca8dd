// Hugging Face's environment variables, read as its own client reads them.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace pagoda::hub {

struct Settings {
  std::filesystem::path cache;
  std::string endpoint;      // without a final slash
  std::string token;         // empty for none
  std::string certificates;  // a file of trusted authorities; empty for the system's
  std::chrono::seconds stall_timeout{};
  bool offline = false;
};

Settings settings_from_environment();

}  // namespace pagoda::hub
