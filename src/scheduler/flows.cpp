#include "scheduler/flows.h"

#include <algorithm>
#include <limits>

namespace pagoda {
namespace {

constexpr double kCreditTokens = 2048;
constexpr double kLeadTokens = kCreditTokens / 2;  // flows that are nearer than this count as level

}  // namespace

Flow& Flows::find_or_add(const Share& share) {
  // Whoever last had the machine alone owes nothing to those who come after.
  if (flows_.size() == 1 && all().front().tally.requests == 0) flows_.clear();
  Flow& flow = flows_.try_emplace(key_of(share), Flow{.service = floor_of(share)}).first->second;
  flow.share = share;
  return flow;
}

void Flows::tick() {
  constexpr double kNone = std::numeric_limits<double>::infinity();
  std::array<double, 2> least_backlogged{kNone, kNone};
  std::array<double, 2> most = clocks_;
  for (const Flow& flow : all()) {
    const bool lane = flow.share.background;
    if (flow.is_backlogged()) least_backlogged[lane] = std::min(least_backlogged[lane], flow.service);
    most[lane] = std::max(most[lane], flow.service);
  }
  // While everyone gets all that they want, nobody is in debt.
  for (const int lane : {0, 1}) clocks_[lane] = std::clamp(least_backlogged[lane], clocks_[lane], most[lane]);

  std::erase_if(flows_, [&](const auto& entry) {
    const Flow& flow = entry.second;
    const bool owes = least_backlogged[flow.share.background] != kNone && flow.service > floor_of(flow.share);
    return flow.tally.requests == 0 && !owes;
  });
  // The only flow with requests has nobody to hold credit against.
  std::array<int, 2> counts{};
  for (const Flow& flow : all()) counts[flow.share.background] += flow.tally.requests > 0 ? 1 : 0;
  for (Flow& flow : all()) {
    const bool lane = flow.share.background;
    const bool is_alone = counts[lane] == 1 && flow.tally.requests > 0;
    flow.service = std::max(flow.service, is_alone ? clocks_[lane] : floor_of(flow.share));
  }
}

bool Flows::is_ahead(const Flow& flow, const Flow& other) {
  if (flow.share.background != other.share.background) return flow.share.background;
  return flow.service - other.service > kLeadTokens / other.share.weight;
}

double Flows::floor_of(const Share& share) const { return clocks_[share.background] - kCreditTokens / share.weight; }

}  // namespace pagoda
