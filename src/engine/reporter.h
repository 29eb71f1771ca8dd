// Gathers the engine's statistics from the scheduler's books.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/stats.h"
#include "scheduler/scheduler.h"

namespace pagoda {

class Reporter {
 public:
  Reporter(const Scheduler& scheduler, size_t page_bytes);

  void count_step(const Step& step);
  void count_seconds(int model, double seconds) { stats_.models[model].step_seconds.add(seconds); }

  // Cheap enough for every step.
  const EngineStats& update(double now_seconds, uint64_t disk_bytes);

 private:
  void update_models();
  void update_pages();
  void update_users(double now_seconds);

  const Scheduler& scheduler_;
  size_t page_bytes_;
  EngineStats stats_;
  double users_due_seconds_ = 0;
};

}  // namespace pagoda
