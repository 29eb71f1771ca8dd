// One step at a time, from the scheduler's plan through the model to the requests' sinks.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/engine.h"
#include "kernels/batch.h"
#include "scheduler/scheduler.h"

namespace pagoda {

// The engine without its thread.
class Stepper {
 public:
  Stepper(Model& model, int pool_pages);

  void add(RequestId id, Generation generation, TokenSink sink);
  void cancel(RequestId id, std::optional<int> choice);

  // Runs a step; or, if the model runs ahead, starts one and finishes the one before. The tokens are held back until
  // `deliver`, which must come next.
  void step();
  void deliver();

  // Waits for the step that may still be running, and starts no other.
  void stop();

  bool idle() const { return scheduler_.idle() && !running_; }
  EngineStats stats() const;

  // While idle, checks that no page has leaked, and all the pool's books if they are short.
  void audit() const;

 private:
  struct Request {
    Generation generation;
    TokenSink sink;
  };

  struct Delivery {
    RequestId request;
    TokenEvent event;
  };

  using Clock = std::chrono::steady_clock;

  // Whom a draw is for.
  struct Drawer {
    RequestId request;
    int choice;
    int answer_tokens;  // with this one
    int cached_tokens;
  };

  struct Started {
    Clock::time_point time;
    std::vector<Drawer> drawers;
  };

  Started start(const Step& step);
  void finish();
  void forget_if_over(RequestId id);

  Model& model_;
  Scheduler scheduler_;
  std::unordered_map<RequestId, Request> requests_;
  std::optional<Started> running_;
  Clock::time_point last_finish_;

  // Kept between steps for their capacity.
  Batch batch_;
  std::vector<Outcome> outcomes_;
  std::vector<Delivery> deliveries_;
};

}  // namespace pagoda
