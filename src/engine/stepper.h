// One step at a time, from the scheduler's plan through the model to the requests' sinks.
#pragma once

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

  // Runs a step. Its tokens are held back until `deliver`, which must come next.
  void step();
  void deliver();

  bool idle() const { return scheduler_.idle(); }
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

  void fill_batch(const Step& step);
  void judge(const Step& step, std::span<const Sample> samples);
  void forget_if_over(RequestId id);

  Model& model_;
  Scheduler scheduler_;
  std::unordered_map<RequestId, Request> requests_;

  // Kept between steps for their capacity.
  Batch batch_;
  std::vector<Outcome> outcomes_;
  std::vector<Delivery> deliveries_;
};

}  // namespace pagoda
