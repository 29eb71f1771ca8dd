#include "kernels/cpu/adapters.h"

#include <algorithm>

#include "kernels/cpu/stripe.h"

namespace pagoda::cpu {
namespace {

constexpr size_t kTaskTokens = 8;  // whose rows stay in the L1 cache from one tile of ranks to the next

}  // namespace

void Adapters::use(std::span<const int> adapters) {
  tokens_.clear();
  for (int token = 0; token < std::ssize(adapters); ++token) {
    if (adapters[token] != kNoAdapter) tokens_.push_back(token);
  }
  std::ranges::sort(tokens_, {}, [&](int token) { return std::pair(adapters[token], token); });
  groups_.clear();
  for (auto first = tokens_.begin(), end = first; first != tokens_.end(); first = end) {
    end = std::find_if(first, tokens_.end(), [&](int token) { return adapters[token] != adapters[*first]; });
    groups_.push_back({adapters[*first], {first, end}});
  }
}

bool Adapters::plan(const ByFactor& updates, int tokens) {
  if (groups_.empty()) return false;
  reductions_.clear();
  for (int factor = 0; factor < std::ssize(updates); ++factor) {
    expansions_[factor].clear();
    if (updates[factor]) plan_factor(factor, static_cast<const PackedUpdates&>(*updates[factor]), tokens);
  }
  return !reductions_.empty();
}

void Adapters::plan_factor(int factor, const PackedUpdates& updates, int tokens) {
  if (updates.most_ranks() == 0) return;
  const Rows reduced = reduced_[factor].rows(tokens, updates.most_ranks());
  for (const Group& group : groups_) {
    const PackedUpdates::Adapter* adapter = updates.find(group.adapter);
    const std::span own(group.tokens.begin(), std::ranges::lower_bound(group.tokens, tokens));
    if (!adapter || own.empty()) continue;
    for (size_t first = 0; first < own.size(); first += kTaskTokens) {
      const auto some = own.subspan(first, std::min(kTaskTokens, own.size() - first));
      reductions_.push_back({adapter->down, adapter->scales, adapter->ranks, some, reduced});
    }
    for (const PackedUpdates::Up& up : adapter->ups) {
      const Rows ranks{reduced.data + up.first_rank, tokens, up.ranks, reduced.stride};
      expansions_[factor].push_back({up.panels, up.first_output, up.outputs, own, ranks});
    }
  }
}

void Adapters::reduce(Rows in) {
  const int tiles = std::ranges::max(reductions_, {}, &Reduction::ranks).ranks / kRankTile;
  pool_.run(static_cast<int>(reductions_.size()) * tiles, [&](int task, int /*thread*/) {
    const Reduction& reduction = reductions_[task / tiles];
    if (const int rank = task % tiles * kRankTile; rank < reduction.ranks) kernels_.reduce(reduction, in, rank);
  });
}

std::span<const Stretch> Adapters::expand(int factor, const Stripe& stripe, int first_token, Output& output,
                                          int thread) {
  const std::vector<Expansion>& expansions = expansions_[factor];
  if (expansions.empty()) return {};
  const int tokens = output.rows.count;
  const Rows out{rooms_[thread].biases.reserve<float>(tokens * kStripeRows), tokens, kStripeRows, kStripeRows};
  auto* ahead = rooms_[thread].stretches.reserve<Stretch>(expansions.size());
  const int count =
      kernels_.expand(expansions, {output.bias.data, stripe.first_row, stripe.rows, first_token, out, ahead});
  output.bias = out;
  return {ahead, ahead + count};
}

}  // namespace pagoda::cpu
