#include "scheduler/admission.h"

#include <iterator>
#include <tuple>

#include "base/error.h"

namespace pagoda {
namespace {

constexpr int kRestSteps = 64;   // services drift, so a flow may earn its turn though nothing else happens
constexpr int kMaxRefusals = 4;  // in a step; each costs a walk along a prompt

int pages_wanted(const Sequence& sequence) { return Pool::pages_to_reach(sequence.table, sequence.length()); }

}  // namespace

int Admission::settle(double now) {
  now_ = now;
  for (Flow& flow : flows_.all()) refresh(flow);
  count_promises();
  if (--rest_steps_ < 0) {
    admit();
    count_promises();  // a newcomer may share the open block of another, who must now copy it
  }

  const Stock& stock = pool_.stock();
  while (pages_promised_ + stock.ledger().most_protected_pages() > stock.available_pages() && running_ > 1) {
    Flow& flow = furthest_over_share();
    const int protected_pages = flow.running.size() > 1 ? pages_protected_from(flow, 0) : 0;
    if (pages_promised_ + protected_pages <= stock.available_pages()) break;
    preempt(flow);
  }
  return stock.available_pages() - pages_promised_;
}

void Admission::refresh(Flow& flow) {
  for (auto next = flow.running.begin(); next != flow.running.end();) {
    const auto sequence = next++;
    const Readiness readiness = sequence->is_loading ? Pool::readiness(sequence->table) : Readiness::kReady;
    sequence->is_loading = readiness == Readiness::kLoading;
    if (readiness == Readiness::kReady) pool_.reuse(sequence->table, sequence->reusable());
    if (readiness == Readiness::kFailed) {
      stop(sequence);
      wake();
    }
  }
}

void Admission::count_promises() {
  pages_promised_ = pages_of_a_block_each_ = 0;
  for (Flow& flow : flows_.all()) {
    flow.pages_promised = flow.tokens_promised = 0;
    for (const Sequence& sequence : flow.running) promise(sequence);
  }
}

void Admission::promise(const Sequence& sequence) {
  const int pages = pages_wanted(sequence);
  pages_promised_ += pages;
  pages_of_a_block_each_ += sequence.table.footprint().groups();
  sequence.request->flow->pages_promised += pages;
  sequence.request->flow->tokens_promised += sequence.uncomputed();
}

int Admission::pages_of(const Flow& flow) const {
  return pool_.stock().ledger().pages_in_use(flow.share) + flow.pages_promised;
}

int Admission::pages_protected_from(const Flow& flow, int more_pages) const {
  return pool_.stock().ledger().pages_protected_from(flow.share, pages_of(flow) + more_pages, now_);
}

void Admission::admit() {
  for (Flow& flow : flows_.all()) flow.is_passed_over = false;
  const Flow* blocked = nullptr;
  for (int refusals = 0; refusals < kMaxRefusals;) {
    Flow* flow = next_to_admit(blocked);
    if (!flow) break;
    if (try_to_admit(*flow)) continue;
    flow->is_passed_over = true;
    if (!blocked) blocked = flow;
    ++refusals;
  }
  rest_steps_ = kRestSteps;
}

// The least served, counting what it has been promised. Once a flow is blocked, the room that comes free is kept for
// it: only a user who has nothing running may slip by, and only until they are ahead.
Flow* Admission::next_to_admit(const Flow* blocked) {
  const auto rank = [](const Flow& flow) {
    return std::pair(flow.share.background, flow.service + flow.tokens_promised / flow.share.weight);
  };
  Flow* next = nullptr;
  for (Flow& flow : flows_.all()) {
    if (flow.waiting.empty() || flow.is_passed_over) continue;
    if (blocked && (!flow.running.empty() || Flows::is_ahead(flow, *blocked))) continue;
    if (!next || rank(flow) < rank(*next)) next = &flow;
  }
  return next;
}

// The flow furthest over its share of something, if it would still have no less than `flow` after giving up its
// youngest sequence for the `amount` that `flow` wants. That condition keeps two flows from taking turns at it.
template <class Held, class Freed>
Flow* Admission::find_donor(const Flow& flow, int amount, Held held, Freed freed) {
  const double claim = by_weight(held(flow) + amount, flow.share);
  Flow* donor = nullptr;
  double most = 0;
  for (Flow& other : flows_.all()) {
    if (&other == &flow || other.running.empty() || Flows::is_ahead(flow, other)) continue;
    const bool yields = other.share.background && !flow.share.background;
    if (!yields && by_weight(held(other) - freed(other.running.back()), other.share) < claim) continue;
    if (const double holding = by_weight(held(other), other.share); !donor || holding > most) {
      donor = &other;
      most = holding;
    }
  }
  return donor;
}

bool Admission::try_to_admit(Flow& flow) {
  const auto find_place = [&] {
    return find_donor(
        flow, 1, [](const Flow& holder) { return static_cast<int>(holder.running.size()); },
        [](const Sequence&) { return 1; });
  };
  if (running_ == places_ && !find_place()) return false;
  Sequence& sequence = flow.waiting.front();
  pool_.reuse(sequence.table, sequence.reusable());
  if (!find_pages(flow, sequence)) {
    pool_.release(sequence.table);
    return false;
  }
  if (running_ == places_) preempt(*find_place());

  pool_.restore(sequence.table, sequence.reusable());
  sequence.is_loading = Pool::readiness(sequence.table) != Readiness::kReady;
  sequence.is_running = true;
  if (sequence.request->running_sequences++ == 0) sequence.request->count(&RequestTally::running, 1);
  flow.running.splice(flow.running.end(), flow.waiting, flow.waiting.begin());
  ++running_;
  promise(sequence);
  return true;
}

bool Admission::find_pages(const Flow& flow, const Sequence& sequence) {
  const Stock& stock = pool_.stock();
  for (;;) {
    // A spare block for each of the others keeps the newcomer from being preempted at once.
    const int wanted = pages_wanted(sequence);
    const int left = stock.available_pages() - pages_promised_ - pages_of_a_block_each_ - wanted;
    const bool may_take_protected = flow.running.empty() || left >= stock.ledger().most_protected_pages();
    if (left >= (may_take_protected ? 0 : pages_protected_from(flow, wanted))) return true;

    PAGODA_CHECK(running_ > 0);  // alone, it fits
    Flow* donor = find_donor(
        flow, wanted, [&](const Flow& holder) { return pages_of(holder); },
        [](const Sequence& held) { return held.table.footprint().pages_to_run(held.length()); });
    if (!donor) return false;
    preempt(*donor);
  }
}

// A user's only sequence loses by its size just once. After that it yields only to older ones, and so it finishes.
Flow& Admission::furthest_over_share() {
  const auto rank = [&](const Flow& flow) {
    const Sequence& youngest = flow.running.back();
    const bool is_spared = flow.running.size() == 1 && youngest.was_preempted;
    const double holding = is_spared ? 0 : by_weight(pages_of(flow), flow.share);
    return std::tuple(flow.share.background, !is_spared, holding, youngest.request->id);
  };
  Flow* furthest = nullptr;
  for (Flow& flow : flows_.all()) {
    if (!flow.running.empty() && (!furthest || rank(flow) > rank(*furthest))) furthest = &flow;
  }
  return *furthest;
}

// The victim's pages are evicted from its end backwards, so it recomputes only what others took.
void Admission::preempt(Flow& flow) {
  const auto youngest = std::prev(flow.running.end());
  youngest->was_preempted = true;
  ++youngest->request->model->counters.preemptions;
  flow.is_passed_over = true;
  stop(youngest);
  count_promises();
}

void Admission::stop(Line::iterator sequence) {
  ScheduledRequest& request = *sequence->request;
  pool_.release(sequence->table);
  sequence->is_running = sequence->is_loading = false;
  if (--request.running_sequences == 0) request.count(&RequestTally::running, -1);
  request.flow->waiting.splice(request.flow->waiting.begin(), request.flow->running, sequence);
  --running_;
}

}  // namespace pagoda
