// The `serve` command: puts the layers together, and runs them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/memory_plan.h"
#include "server/options.h"

namespace pagoda {

enum class DeviceChoice { kAuto, kCpu, kCuda };

struct AdapterChoice {
  std::string name;
  std::filesystem::path path;
};

struct ServeOptions {
  std::vector<std::string> models;
  std::optional<DType> quantize;

  // Of the first model.
  std::vector<std::string> aliases;
  std::vector<AdapterChoice> adapters;
  std::filesystem::path chat_template;  // empty for its own

  DeviceChoice device = DeviceChoice::kAuto;
  std::optional<int> threads;
  MemoryWishes memory;
  std::optional<uint64_t> kv_host_bytes;
  std::filesystem::path kv_disk;  // empty for none
  uint64_t kv_disk_bytes = uint64_t{16} << 30;

  ServerOptions server;
  std::string metrics_prefix = "pagoda_";
};

// Returns after SIGINT or SIGTERM.
void serve(const ServeOptions& options);

}  // namespace pagoda
