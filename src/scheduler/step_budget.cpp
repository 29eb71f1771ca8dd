#include "scheduler/step_budget.h"

#include <algorithm>

#include "base/ids.h"
#include "base/units.h"

namespace pagoda {
namespace {

// How long a step should take.
struct Pace {
  double step_seconds;
  double min_prompt_ratio;  // of the prompts' time to the rest of the step's; it wins when the model is slow
};

constexpr Pace kWhileDecoding{StepBudget::kReadingPaceSeconds, 1};
constexpr Pace kPromptsOnly{0.5, 4};  // newcomers and cancellations are still seen soon

}  // namespace

StepBudget::StepBudget(const CostModel& costs, int max_tokens, bool somebody_decodes)
    : costs_(costs), tokens_left_(max_tokens), somebody_decodes_(somebody_decodes), seconds_(empty_step_seconds()) {}

bool StepBudget::take_decode(int position, double limit) {
  const Load token = Load::decode(position);
  const double seconds = costs_.seconds(token);
  if (seconds_ + seconds > limit) return false;
  load_ += token;
  seconds_ += seconds;
  --tokens_left_;
  return true;
}

int StepBudget::take_prompt(int begin, int end, const PromptTerms& terms) {
  const double allowance_seconds = prompt_allowance_seconds(terms.unmatched_seconds);
  int stop = begin;
  while (stop < end) {
    const int next = std::min(end, round_up(stop + 1, kPageTokens));
    const Load piece = Load::prompt(stop, next);
    const double seconds = costs_.seconds(piece);
    const bool nearer_without = prompt_seconds_ > 0 && prompt_seconds_ + seconds / 2 > allowance_seconds;
    if (nearer_without || seconds_ + seconds > terms.limit || next - stop > tokens_left_) break;
    load_ += piece;
    seconds_ += seconds;
    prompt_seconds_ += seconds;
    tokens_left_ -= next - stop;
    stop = next;
  }
  return stop;
}

double StepBudget::prompt_allowance_seconds(double unmatched_seconds) const {
  const Pace pace = somebody_decodes_ ? kWhileDecoding : kPromptsOnly;
  const double other_seconds = seconds_ - prompt_seconds_;
  return std::max(pace.step_seconds - other_seconds, pace.min_prompt_ratio * (other_seconds - unmatched_seconds));
}

}  // namespace pagoda
