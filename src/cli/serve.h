// The `serve` command: puts the layers together, and runs them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/memory_plan.h"

namespace pagoda {

enum class DeviceChoice { kAuto, kCpu, kCuda };

struct ServeOptions {
  std::vector<std::string> models;
  std::string host = "127.0.0.1";
  uint16_t port = 8000;
  DeviceChoice device = DeviceChoice::kAuto;
  std::optional<int> threads;
  MemoryWishes memory;
  std::vector<std::string> aliases;
  std::filesystem::path chat_template;  // empty for the model's own
  std::filesystem::path data_dir;
};

// Returns after SIGINT or SIGTERM.
void serve(const ServeOptions& options);

}  // namespace pagoda
