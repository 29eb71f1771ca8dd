// How much goes into one step.
#pragma once

#include "scheduler/cost_model.h"

namespace pagoda {

// Spent on decoding first, which is never refused, and then on prompts.
class StepBudget {
 public:
  StepBudget(const CostModel& costs, int max_tokens) : costs_(costs), tokens_left_(max_tokens) {}

  void take_decode(int position);

  // Takes as much of the positions [begin, end) as the step can afford, and returns where that stops: at `end`, at a
  // page boundary, or at `begin`. The step's first prompt always gets to the end of its page.
  int take_prompt(int begin, int end);

  const Load& load() const { return load_; }

 private:
  double prompt_allowance_seconds() const;

  const CostModel& costs_;
  int tokens_left_;
  Load load_ = Load::step();
  double prompt_seconds_ = 0;
};

}  // namespace pagoda
