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

constexpr Pace kWhileDecoding{0.05, 1};  // several times as fast as people read
constexpr Pace kPromptsOnly{0.5, 4};     // newcomers and cancellations are still seen soon

}  // namespace

void StepBudget::take_decode(int position) {
  load_ += Load::decode(position);
  --tokens_left_;
}

int StepBudget::take_prompt(int begin, int end) {
  const double allowance_seconds = prompt_allowance_seconds();
  int stop = begin;
  while (stop < end) {
    const int next = std::min(end, round_up(stop + 1, kPageTokens));
    const Load piece = Load::prompt(stop, next);
    const double seconds = costs_.seconds(piece);
    const bool nearer_without = prompt_seconds_ > 0 && prompt_seconds_ + seconds / 2 > allowance_seconds;
    if (nearer_without || next - stop > tokens_left_) break;
    load_ += piece;
    prompt_seconds_ += seconds;
    tokens_left_ -= next - stop;
    stop = next;
  }
  return stop;
}

double StepBudget::prompt_allowance_seconds() const {
  const Pace pace = load_.amounts[Load::kDecodeTokens] > 0 ? kWhileDecoding : kPromptsOnly;
  const double other_seconds = costs_.seconds(load_) - prompt_seconds_;
  return std::max(pace.step_seconds - other_seconds, pace.min_prompt_ratio * other_seconds);
}

}  // namespace pagoda
