// What the running sequences compute in a step: it divides the step's budget between the flows.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "scheduler/flows.h"
#include "scheduler/sequence.h"
#include "scheduler/step_budget.h"

namespace pagoda {

// Flows go in order of service. Those that are level share the step freely; one that is ahead of others gets only as
// much as does not hold them up.
class Composer {
 public:
  // The sequence is to be computed up to `end`.
  struct Chunk {
    Line::iterator sequence;
    int end;
  };

  // What a step has, beyond what each running sequence is promised.
  struct Spare {
    int pages;
    int draws;
  };

  explicit Composer(int max_step_tokens) : max_step_tokens_(max_step_tokens) {}

  // The chunks of a step of this model, which may be none. They are valid until the next call.
  std::span<const Chunk> compose(Flows& flows, const ModelBooks& model, Spare spare);
  const Load& load() const { return budget_->load(); }

 private:
  // One flow's sequences that can run.
  struct Claim {
    Flow* flow;
    std::span<Line::iterator> decodes;  // of this model, with one token to compute
    std::span<Line::iterator> prompts;  // of this model, with more
    bool awaits_answer = false;         // of any model
    size_t decoded = 0;
    StepBudget::PromptTerms terms;
  };

  void gather(Flows& flows, const ModelBooks& model);
  void share_decodes();
  void take_decodes(Claim& claim, size_t most, double limit);
  bool take_prompts(const Claim& claim);
  bool take_prompt(Line::iterator sequence, const StepBudget::PromptTerms& terms);

  int max_step_tokens_;
  std::optional<StepBudget> budget_;
  Spare spare_{};
  bool somebody_decodes_ = false;  // on any model
  std::vector<Claim> claims_;
  std::vector<Line::iterator> decodes_;
  std::vector<Line::iterator> prompts_;
  std::vector<Chunk> chunks_;
  size_t decode_chunks_ = 0;
};

}  // namespace pagoda
