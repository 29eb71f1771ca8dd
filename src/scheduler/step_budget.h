// How much goes into one step.
#pragma once

#include <limits>

#include "scheduler/cost_model.h"

namespace pagoda {

// Spent on decoding first, and then on prompts. A limit is on the estimated seconds of the whole step.
class StepBudget {
 public:
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();
  static constexpr double kReadingPaceSeconds = 0.05;  // several times as fast as people read

  // Prompts may take as long as the rest of the step, less what they are not entitled to match.
  struct PromptTerms {
    double limit = kNoLimit;
    double unmatched_seconds = 0;
  };

  StepBudget(const CostModel& costs, int max_tokens, bool somebody_decodes);

  [[nodiscard]] bool take_decode(int position, double limit);

  // Takes as much of the positions [begin, end) as the step can afford, and returns where that stops: at `end`, at a
  // page boundary, or at `begin`. Without a limit, the step's first prompt always gets to the end of its page.
  int take_prompt(int begin, int end, const PromptTerms& terms);

  const Load& load() const { return load_; }
  double seconds() const { return seconds_; }
  double empty_step_seconds() const { return costs_.seconds(Load::step()); }

 private:
  double prompt_allowance_seconds(double unmatched_seconds) const;

  const CostModel& costs_;
  int tokens_left_;
  bool somebody_decodes_;
  Load load_ = Load::step();
  double seconds_;
  double prompt_seconds_ = 0;
};

}  // namespace pagoda
