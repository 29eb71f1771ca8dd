#include "kernels/cpu/adapters.h"

#include <algorithm>

#include "kernels/cpu/stripe.h"

namespace pagoda::cpu {
namespace {

constexpr int kTaskTokens = 12;
constexpr int kTaskRanks = 16;  // whose results are one cache line

}  // namespace

std::span<const int> Adapters::Group::within(int first, int count) const {
  return {std::ranges::lower_bound(tokens, first), std::ranges::lower_bound(tokens, first + count)};
}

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

bool Adapters::apply_to(const Updates* updates) const {
  return updates && std::ranges::any_of(groups_, [&](const Group& group) {
           return static_cast<const PackedUpdates*>(updates)->find(group.adapter) != nullptr;
         });
}

void Adapters::reduce(const PackedUpdates& updates, Rows in, Rows reduced) {
  reductions_.clear();
  for (const Group& group : groups_) {
    const PackedUpdates::Adapter* adapter = updates.find(group.adapter);
    for (auto tokens = group.within(0, in.count); adapter && !tokens.empty();) {
      const auto some = tokens.first(std::min<size_t>(tokens.size(), kTaskTokens));
      tokens = tokens.subspan(some.size());
      for (int rank = 0; rank < adapter->ranks; rank += kTaskRanks) {
        const Rows out{reduced.data + rank, in.count, std::min(kTaskRanks, adapter->ranks - rank), reduced.stride};
        reductions_.push_back({adapter->down + rank * in.width, &adapter->scales[rank], some, in, out});
      }
    }
  }
  pool_.run(static_cast<int>(reductions_.size()),
            [&](int task, int /*thread*/) { kernels_.reduce(reductions_[task]); });
}

Rows Adapters::expand(const PackedUpdates& updates, Rows reduced, const Stripe& stripe, int first_token,
                      const Output& output, int thread) {
  const int count = output.rows.count;
  const Rows biases{biases_[thread].reserve<float>(count * kStripeRows), count, kStripeRows, kStripeRows};
  Lanes<float> bias{};
  if (output.bias.data) std::copy_n(output.bias.data, stripe.rows, bias);
  for (int row = 0; row < count; ++row) std::memcpy(biases[row], bias, sizeof(bias));

  for (const Group& group : groups_) {
    const PackedUpdates::Adapter* adapter = updates.find(group.adapter);
    if (!adapter) continue;
    for (const PackedUpdates::Up& up : adapter->ups) {
      const int offset = stripe.first_row - up.first_output;
      if (offset <= -stripe.rows || offset >= up.outputs) continue;
      const Rows in{reduced.data + up.first_rank, reduced.count, up.ranks, reduced.stride};
      kernels_.expand({up.panels + offset * up.ranks, group.within(first_token, count), first_token, in, biases});
    }
  }
  return biases;
}

}  // namespace pagoda::cpu
