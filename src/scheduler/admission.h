// Which sequences run: it divides the places and the pool's pages between the flows.
#pragma once

#include "kvpool/pool.h"
#include "scheduler/flows.h"
#include "scheduler/sequence.h"

namespace pagoda {

// A running sequence is promised the pages for the tokens that it knows. Nothing is set aside for those to come.
class Admission {
 public:
  Admission(Pool& pool, Flows& flows, int places) : pool_(pool), flows_(flows), places_(places) {}

  // Lets running sequences reuse what others have computed, admits waiting ones, and preempts until all promises can
  // be kept. Returns the available pages beyond those.
  int settle(double now);

  // Takes its pages from a running sequence, and puts it first among those of its flow that wait.
  void stop(Line::iterator sequence);

  // Says that a waiting sequence may now fit, which did not before.
  void wake() { rest_steps_ = 0; }

  int running() const { return running_; }

 private:
  void refresh(Flow& flow);
  void count_promises();
  void promise(const Sequence& sequence);
  int pages_of(const Flow& flow) const;
  int pages_protected_from(const Flow& flow, int more_pages) const;

  void admit();
  Flow* next_to_admit(const Flow* blocked);
  bool try_to_admit(Flow& flow);
  bool find_pages(const Flow& flow, const Sequence& sequence);
  template <class Held, class Freed>
  Flow* find_donor(const Flow& flow, int amount, Held held, Freed freed);

  Flow& furthest_over_share();
  void preempt(Flow& flow);

  Pool& pool_;
  Flows& flows_;
  int places_;
  int running_ = 0;
  int rest_steps_ = 0;  // until waiting sequences are tried again
  double now_ = 0;
  int pages_promised_ = 0;
  int pages_of_a_block_each_ = 0;
};

}  // namespace pagoda
