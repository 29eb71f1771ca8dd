// What /metrics reports: the times of requests, which are kept here, beside the engine's and the users' figures.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/sampling.h"
#include "base/share.h"

namespace pagoda {

class Activity;
class Engine;
struct Route;

using Clock = std::chrono::steady_clock;

// The course of one choice's answer.
struct Timeline {
  Clock::time_point arrival, first_token, last_token;
  int64_t prompt_tokens = 0;
  int model = 0;
  UserId user{};
  double queue_seconds = 0;  // known by the first token
  int64_t tokens = 0;
};

struct MeteredModel {
  std::string name;
  std::vector<std::string> adapters;
};

// For the I/O thread only.
class Metrics {
 public:
  // The models are in the engine's order.
  Metrics(std::string prefix, std::vector<MeteredModel> models, const Engine& engine, size_t page_bytes,
          Activity& activity);
  ~Metrics();

  // Adds a token to the timeline.
  void count_token(Timeline& timeline, Clock::time_point time);
  void count_finish(const Timeline& timeline, FinishReason reason);

  Route route() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pagoda
