// What /metrics reports. Where vLLM has the same figure, it has vLLM's name after the prefix.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "base/sampling.h"
#include "server/served_model.h"

namespace pagoda {

using Clock = std::chrono::steady_clock;

// The course of one choice's answer.
struct Timeline {
  Clock::time_point arrival, first_token, last_token;
  int64_t prompt_tokens = 0;
  int64_t tokens = 0;
};

// For the I/O thread only.
class Metrics {
 public:
  explicit Metrics(const ServedModel& model);
  ~Metrics();

  // Adds a token to the timeline.
  void count_token(Timeline& timeline, Clock::time_point time);
  void count_finish(const Timeline& timeline, FinishReason reason);

  // In Prometheus' text format.
  std::string scrape();

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace pagoda
