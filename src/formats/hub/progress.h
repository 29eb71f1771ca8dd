// The progress of one download, on standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace pagoda::hub {

// A terminal gets one line that is redrawn; a log gets a new line every few seconds.
class Progress {
 public:
  Progress(std::string name, uint64_t done_bytes, std::optional<uint64_t> total_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(uint64_t done_bytes);

 private:
  using Clock = std::chrono::steady_clock;

  void show();

  std::string name_;
  std::optional<uint64_t> total_bytes_;
  uint64_t done_bytes_;
  uint64_t received_bytes_ = 0;  // in this run
  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
};

}  // namespace pagoda::hub
