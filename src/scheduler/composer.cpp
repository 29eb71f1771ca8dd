#include "scheduler/composer.h"

#include <algorithm>
#include <utility>

#include "kvpool/pool.h"

namespace pagoda {
namespace {

// What flows that are ahead may add to a step, in units of an empty step. While somebody waits for their first token
// it is little, so that they wait at most twice as long as alone. While somebody reads, it is enough to keep the cost
// of the extra steps to a few percent.
constexpr double kWhileOthersAsk = 0.5;
constexpr double kWhileOthersRead = 16;

}  // namespace

std::span<const Composer::Chunk> Composer::compose(Flows& flows, const ModelBooks& model, Spare spare) {
  spare_ = spare;
  chunks_.clear();
  gather(flows, model);
  budget_.emplace(model.costs, max_step_tokens_, somebody_decodes_);
  share_decodes();
  decode_chunks_ = chunks_.size();
  for (const Claim& claim : claims_) {
    if (claim.decodes.empty() && claim.prompts.empty()) continue;
    claim.flow->was_cut_short = !take_prompts(claim) || claim.decoded < claim.decodes.size();
  }
  return chunks_;
}

void Composer::gather(Flows& flows, const ModelBooks& model) {
  claims_.clear();
  somebody_decodes_ = false;
  for (auto* list : {&decodes_, &prompts_}) {
    list->clear();
    list->reserve(kMaxSequences);  // so that the claims' spans stay valid
  }
  for (Flow& flow : flows.all()) {
    const size_t decodes_before = decodes_.size();
    const size_t prompts_before = prompts_.size();
    bool can_run = false;
    bool awaits_answer = false;
    for (auto sequence = flow.running.begin(); sequence != flow.running.end(); ++sequence) {
      if (sequence->is_loading || sequence->uncomputed() == 0) continue;
      const bool decodes = sequence->uncomputed() == 1;
      can_run = true;
      awaits_answer |= !sequence->request->has_caught_up;
      somebody_decodes_ |= decodes;
      if (sequence->request->model == &model) (decodes ? decodes_ : prompts_).push_back(sequence);
    }
    if (!can_run) continue;
    claims_.push_back({&flow, std::span(decodes_).subspan(decodes_before), std::span(prompts_).subspan(prompts_before),
                       awaits_answer});
  }
  std::ranges::stable_sort(
      claims_, {}, [](const Claim& claim) { return std::pair(claim.flow->share.background, claim.flow->service); });
}

// Each user gets a token in every step, however far ahead they are.
void Composer::share_decodes() {
  for (Claim& claim : claims_) {
    if (!claim.flow->share.background) take_decodes(claim, 1, StepBudget::kNoLimit);
  }
  double limit = StepBudget::kNoLimit;
  StepBudget::PromptTerms terms;
  double most_decode_seconds = 0;  // of one flow
  bool somebody_asks = false;
  const Flow* level = claims_.empty() ? nullptr : claims_.front().flow;
  for (Claim& claim : claims_) {
    if (Flows::is_ahead(*claim.flow, *level)) {
      const double empty_step = budget_->empty_step_seconds();
      const double more = somebody_asks ? kWhileOthersAsk * empty_step
                                        : std::max(kWhileOthersRead * empty_step, StepBudget::kReadingPaceSeconds);
      limit = std::min(limit, budget_->seconds() + more);
      terms = {somebody_asks ? limit : terms.limit, most_decode_seconds};
      if (claim.flow->share.background != level->share.background) {
        terms.limit = limit = somebody_asks ? 0 : std::min(limit, StepBudget::kReadingPaceSeconds);
      }
      level = claim.flow;
    }
    const double seconds_before = budget_->seconds();
    take_decodes(claim, claim.decodes.size(), limit);
    most_decode_seconds = std::max(most_decode_seconds, budget_->seconds() - seconds_before);
    claim.terms = terms;
    somebody_asks |= claim.awaits_answer;
  }
}

// In rotation, so that all of a flow's sequences slow down alike.
void Composer::take_decodes(Claim& claim, size_t most, double limit) {
  size_t& next = claim.flow->next_decode;
  for (; claim.decoded < std::min(most, claim.decodes.size()); ++claim.decoded, ++next) {
    if (next >= claim.decodes.size()) next = 0;
    const auto sequence = claim.decodes[next];
    if (!budget_->take_decode(sequence->table.computed(), limit)) return;
    chunks_.push_back({sequence, sequence->length()});
  }
  if (claim.decoded == claim.decodes.size() && claim.decoded > 0) next = 0;
}

// The shortest go first, but the oldest leads at least every other step. Returns whether the budget was enough.
bool Composer::take_prompts(const Claim& claim) {
  if (claim.prompts.empty()) return true;
  bool& oldest_is_due = claim.flow->oldest_prompt_is_due;
  const auto oldest = claim.prompts.front();
  std::ranges::stable_sort(claim.prompts.subspan(oldest_is_due ? 1 : 0), {}, &Sequence::uncomputed);
  const size_t chunks_before = chunks_.size();
  const bool enough = std::ranges::all_of(claim.prompts, [&](auto next) { return take_prompt(next, claim.terms); });
  if (chunks_.size() > chunks_before) oldest_is_due = claim.prompts.front() != oldest;
  return enough;
}

// Returns false if the budget ran out.
bool Composer::take_prompt(Line::iterator sequence, const StepBudget::PromptTerms& terms) {
  // A prefix is computed once: whoever else needs it sits the step out, and then finds it in the cache.
  const auto leads = [&](const Chunk& other) { return sequence->can_follow(*other.sequence); };
  if (std::ranges::any_of(std::span(chunks_).subspan(decode_chunks_), leads)) return true;

  const BlockTable& table = sequence->table;
  const ScheduledRequest& request = *sequence->request;
  const int promised = Pool::pages_to_reach(table, sequence->length());
  const int64_t first_draw =
      request.order.max_tokens > 0 ? std::max(table.computed(), request.unread) : ScheduledRequest::kAllRead;
  const auto most = static_cast<int>(std::min<int64_t>(
      {sequence->length(), Pool::reach_with(table, promised + spare_.pages), first_draw + spare_.draws + 1}));

  const int end = budget_->take_prompt(table.computed(), most, terms);
  if (end == table.computed()) return false;
  spare_.pages -= std::max(0, Pool::pages_at_once(table, end) - promised);
  spare_.draws -= static_cast<int>(std::max<int64_t>(0, end - first_draw - 1));
  chunks_.push_back({sequence, end});
  return end == most;
}

}  // namespace pagoda
