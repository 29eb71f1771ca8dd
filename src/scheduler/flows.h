// How much service each user has had, and so whose turn it is: a virtual token counter.
#pragma once

#include <array>
#include <map>
#include <ranges>

#include "kvpool/ledger.h"
#include "scheduler/sequence.h"

namespace pagoda {

// A clock follows the least served of the flows that want more than they get. Nobody falls further behind it than a
// fixed credit, which is where newcomers start: so a question goes ahead of a flood, and idleness saves up nothing.
class Flows {
 public:
  Flow& find_or_add(const Share& share);

  // Moves the clock on, and forgets the flows that have no requests and no debt.
  void tick();

  static void charge(Flow& flow, int tokens) { flow.service += tokens / flow.share.weight; }

  // Whether the first has had much more than the second. Background work always has, against any other.
  static bool is_ahead(const Flow& flow, const Flow& other);

  auto all() { return std::views::values(flows_); }
  auto all() const { return std::views::values(flows_); }

 private:
  double floor_of(const Share& share) const;

  std::map<ShareKey, Flow> flows_;
  std::array<double, 2> clocks_{};  // of the foreground and of the background
};

}  // namespace pagoda
