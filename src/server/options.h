// How the daemon meets the network, as the host has chosen.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "server/log.h"

namespace pagoda {

struct ServerOptions {
  std::string host = "127.0.0.1";
  uint16_t port = 8000;                     // 0 picks a free one
  std::filesystem::path data_dir;           // of the users; need not exist
  std::filesystem::path tls_cert, tls_key;  // PEM; both or neither
  std::vector<std::string> cors_origins;
  std::chrono::seconds grace_period{25};  // after SIGTERM; Kubernetes kills at 30
  LogFormat log_format = LogFormat::kText;
  size_t max_connections = 16384;
};

}  // namespace pagoda
