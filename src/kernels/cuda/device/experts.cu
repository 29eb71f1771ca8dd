// Sends tokens to their experts, and blends what those return. The host never learns who went where.
#include "kernels/cuda/device/collectives.cuh"

namespace pagoda::cuda {
namespace {

struct Route {
  using Arguments = RouteArguments;
  static constexpr int kThreads = kMaxExperts, kBlocks = 1;
  static constexpr int kSharedBytes = kCollectiveBytes + kMaxExperts * sizeof(int);

  // Logits are compared by rank, so that even NaNs lead to experts that exist. The lower expert wins a tie.
  struct Standing {
    uint32_t rank;
    uint32_t inverted_expert;  // 0 for none

    DEVICE bool beats(const Standing& other) const {
      return rank > other.rank || (rank == other.rank && inverted_expert > other.inverted_expert);
    }
  };

  static DEVICE Standing best_of_warp(const float* logits, int experts, bool is_first, const Standing& last) {
    Standing own{};
    for (int expert = lane_index(); expert < experts; expert += kWarp) {
      const Standing standing{rank_of(logits[expert]), ~static_cast<uint32_t>(expert)};
      if ((is_first || last.beats(standing)) && standing.beats(own)) own = standing;
    }
    const uint32_t rank = warp_max(own.rank);
    return {rank, warp_max(own.rank == rank ? own.inverted_expert : 0)};
  }

  // By a warp, in which lane i keeps the ith choice.
  static DEVICE void choose(const Arguments& a, int token) {
    const float* logits = a.logits[token];
    Standing last{}, own{};
    for (int place = 0; place < a.active; ++place) {
      last = best_of_warp(logits, a.logits.width, place == 0, last);
      if (lane_index() == place) own = last;
    }
    const float top = shuffle(value_of(own.rank), 0);
    const auto weigh = [&](float logit) { return fast_exp2((logit - top) * kLog2E); };
    const float weight = lane_index() < a.active ? weigh(value_of(own.rank)) : 0;
    float total = a.renormalised ? weight : 0;
    for (int expert = lane_index(); expert < a.logits.width && !a.renormalised; expert += kWarp) {
      total += weigh(logits[expert]);
    }
    total = across_lanes<Sum>(total);
    if (lane_index() >= a.active) return;
    a.choices[token * a.active + lane_index()] = {static_cast<int>(~own.inverted_expert), weight / total, 0};
  }

  // A counting sort, with a thread for each expert. The order within an expert varies, which changes no result.
  static DEVICE void sort(const Arguments& a) {
    int* places = reinterpret_cast<int*>(shared_memory() + kCollectiveBytes);
    const int choices = a.logits.count * a.active, expert = thread_index();
    places[expert] = 0;
    barrier();
    for (int i = thread_index(); i < choices; i += thread_count()) {
      a.choices[i].row = atomic_add(places + a.choices[i].expert, 1);
    }
    barrier();

    const int rows = places[expert], teams = (rows + a.team_rows - 1) / a.team_rows;
    const auto first_row = static_cast<int>(scan_block(static_cast<float>(rows)).before);
    const Scan team_places = scan_block(static_cast<float>(teams));
    places[expert] = first_row;
    for (int i = 0; i < teams; ++i) {
      const Team team{expert, first_row + i * a.team_rows, least(a.team_rows, rows - i * a.team_rows)};
      a.teams[static_cast<int>(team_places.before) + i] = team;
    }
    for (int i = static_cast<int>(team_places.total) + expert; i < a.team_count; i += thread_count()) a.teams[i] = {};
    barrier();

    for (int i = thread_index(); i < choices; i += thread_count()) {
      Choice& choice = a.choices[i];
      choice.row += places[choice.expert];
      a.tokens[choice.row] = i / a.active;
    }
  }

  static DEVICE void run(const Arguments& a) {
    const int token = block_x() * (thread_count() / kWarp) + warp_index();
    if (a.chooses && token < a.logits.count) choose(a, token);
    if (a.sorts) sort(a);
  }
};

// Adds a token's experts to its row, in the order of their scores.
struct Blend {
  using Arguments = BlendArguments;
  static constexpr int kThreads = kBlendColumns / 4, kBlocks = 8, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    const int token = block_y(), column = block_x() * kBlendColumns + 4 * thread_index();
    if (column >= a.out.width) return;
    auto sums = load<Floats>(a.out[token] + column);
    for (int place = 0; place < a.active; ++place) {
      const Choice choice = a.choices[token * a.active + place];
      const auto result = load<Floats>(a.results[choice.row] + column);
      UNROLLED_FOR (i, 4) sums[i] += choice.weight * result[i];
    }
    store(a.out[token] + column, sums);
  }
};

}  // namespace

void add_expert_kernels(Kernels& kernels) {
  kernels.route = kernel_of<Route>();
  kernels.blend = kernel_of<Blend>();
}

}  // namespace pagoda::cuda
