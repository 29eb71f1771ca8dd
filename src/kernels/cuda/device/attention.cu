// Paged attention on tensor cores, with an online softmax, and the merging of its partial results.
#include "kernels/cuda/device/stages.cuh"

namespace pagoda::cuda {
namespace {

constexpr float kNoScore = -1e30F;  // finite, so that the difference of two is never NaN

// Beside weights that are 1 at `log_weight`. It joins once, when a query's result is complete.
DEVICE float sink_weight(const float* sinks, int head, float log_weight) {
  return sinks ? fast_exp2(sinks[head] * kLog2E - log_weight) : 0;
}

// A block does one task for one KV head. It works on one stage of pages in shared memory while the next arrives.
// In a wide block each warp has 16 rows of its own. A narrow block has only 16 rows, and each warp a page of the stage.
template <int kDim, bool kWide>
struct Attend {
  using Arguments = AttendArguments;
  static constexpr int kRows = kWide ? wide_rows(kDim) : kNarrowRows;
  static constexpr int kStageTokens = stage_tokens(kDim);
  static constexpr int kWarpTokens = kWide ? kStageTokens : kPageTokens;
  static constexpr int kTokenWarps = kStageTokens / kWarpTokens;
  static constexpr int kPieces = kDim / 8;  // of 16 bytes, in a row
  static constexpr int kRowBytes = 2 * kDim;
  static constexpr int kThreads = kRows / 16 * kTokenWarps * kWarp, kBlocks = 1;
  using Supply = Stages<kDim, kThreads>;
  static constexpr int kSharedBytes = attention_bytes(kRows, kDim, {});

  // For a lane's two rows. `totals` covers only the lane's own columns until the end.
  struct State {
    float maxima[2] = {kNoScore, kNoScore};
    float totals[2] = {};
    Floats sums[kPieces] = {};
  };
  using Scores = Floats[kWarpTokens / 8];

  const Arguments& a;
  TaskList list;
  Task task;
  int group;  // query heads for each KV head

  DEVICE Visit visit_of(int row) const { return list.visits[(task.first_row + row) / group]; }
  DEVICE int head_of(int row) const { return block_x() * group + (task.first_row + row) % group; }

  static DEVICE int first_row() { return kWide ? 16 * warp_index() : 0; }
  static DEVICE int first_token() { return kWide ? 0 : kPageTokens * warp_index(); }
  static DEVICE std::byte* queries() { return shared_memory(); }
  static DEVICE std::byte* after_queries() { return queries() + kRows * kRowBytes; }

  DEVICE void load_queries() const {
    const int dim = a.pages.shape.head_dim, piece = thread_index() % kPieces;
    for (int row = thread_index() / kPieces; row < kRows; row += kThreads / kPieces) {
      Words words{};
      if (row < task.rows && 8 * piece < dim) {
        const float* from = a.qkv[visit_of(row).in_row] + head_of(row) * dim + 8 * piece;
        UNROLLED_FOR (half, 2) {
          const auto x = load<Floats>(from + 4 * half);
          UNROLLED_FOR (i, 2) words[2 * half + i] = narrow_pair(x[2 * i], x[2 * i + 1], a.pages.types.keys);
        }
      }
      store(piece_at<kDim>(queries(), row, piece), words);
    }
  }

  // Piece 2 × step + `odd`. Written so, the steps need only four addresses in registers.
  static DEVICE std::byte* step_at(std::byte* rows, int row, int step, int odd) {
    return piece_at<kDim>(rows, row, step % 4 * 2 + odd) + step / 4 * 128;
  }

  template <bool kBf16>
  static DEVICE void score(std::byte* keys, Scores& scores) {
    const int lane = lane_index();
    UNROLLED_FOR (step, kDim / 16) {
      const Words query = load_matrices<false>(step_at(queries(), first_row() + lane % 16, step, lane / 16));
      UNROLLED_FOR (page, kWarpTokens / 16) {
        const int token = first_token() + 16 * page + lane / 16 * 8 + lane % 8;
        const Words key = load_matrices<false>(step_at(keys, token, step, lane / 8 % 2));
        mma<kBf16>(scores[2 * page], query, key[0], key[1]);
        mma<kBf16>(scores[2 * page + 1], query, key[2], key[3]);
      }
    }
  }

  // Turns one of the lane's two rows of scores into weights. The first score is that of `position`.
  DEVICE void soften(Scores& scores, int half, int length, int position, State& state) const {
    const int first = length - a.window - position, end = least(length, task.end) - position;
    if (first > 0 || end < kWarpTokens) {
      UNROLLED_FOR (i, kWarpTokens / 4) {
        const int token = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
        if (token < first || token >= end) scores[i / 2][2 * half + i % 2] = -kInfinity;
      }
    }
    float max = state.maxima[half];
    UNROLLED_FOR (i, kWarpTokens / 4) max = fmaxf(max, scores[i / 2][2 * half + i % 2]);
    max = across_lanes<Max, 2>(max);
    const float fade = fast_exp2((state.maxima[half] - max) * a.score_scale);
    state.maxima[half] = max;
    state.totals[half] *= fade;
    UNROLLED_FOR (i, 2 * kPieces) state.sums[i / 2][2 * half + i % 2] *= fade;
    UNROLLED_FOR (i, kWarpTokens / 4) {
      float& score = scores[i / 2][2 * half + i % 2];
      score = fast_exp2((score - max) * a.score_scale);
      state.totals[half] += score;
    }
  }

  template <bool kBf16>
  static DEVICE void add_values(std::byte* values, const Scores& scores, State& state) {
    UNROLLED_FOR (page, kWarpTokens / 16) {
      Words weights;
      UNROLLED_FOR (i, 4) {
        const Floats& four = scores[2 * page + i / 2];
        const float first = four[i % 2 * 2], second = four[i % 2 * 2 + 1];
        weights[i] = kBf16 ? bf16_pair(first, second) : f16_pair(first, second);
      }
      const int token = first_token() + 16 * page + lane_index() % 16;
      UNROLLED_FOR (step, kDim / 16) {
        const Words value = load_matrices<true>(step_at(values, token, step, lane_index() / 16));
        mma<kBf16>(state.sums[2 * step], weights, value[0], value[1]);
        mma<kBf16>(state.sums[2 * step + 1], weights, value[2], value[3]);
      }
    }
  }

  // At the end, every warp's 16 rows of state take the place of the queries and the stages.
  struct alignas(8) Weight {
    float max;
    float total;
  };
  static DEVICE Weight* weight_at(int row) { return reinterpret_cast<Weight*>(queries()) + row; }
  static DEVICE float* sums_at(int row, int column) {
    return reinterpret_cast<float*>(after_queries()) + row * kDim + (column ^ (row & 3) * 8);
  }
  static_assert(kRows * kTokenWarps * kDim * sizeof(float) <= (kWide ? 4 : 2) * Supply::kTileBytes);

  static DEVICE void share(const State& state) {
    UNROLLED_FOR (half, 2) {
      const int row = 16 * warp_index() + 8 * half + lane_index() / 4;
      const float total = across_lanes<Sum, 2>(state.totals[half]);
      if (lane_index() % 4 == 0) store(weight_at(row), Weight{state.maxima[half], total});
      UNROLLED_FOR (piece, kPieces) {
        const Pack<float, 2> two{{state.sums[piece][2 * half], state.sums[piece][2 * half + 1]}};
        store(sums_at(row, 8 * piece + lane_index() % 4 * 2), two);
      }
    }
  }

  DEVICE void write(int row, int column) const {
    float max = kNoScore, total = 0;
    UNROLLED_FOR (part, kTokenWarps) max = fmaxf(max, load<Weight>(weight_at(part * kRows + row)).max);
    Floats mean{};
    UNROLLED_FOR (part, kTokenWarps) {
      const auto weight = load<Weight>(weight_at(part * kRows + row));
      const auto sums = load<Floats>(sums_at(part * kRows + row, column));
      const float fade = fast_exp2((weight.max - max) * a.score_scale);
      total += fade * weight.total;
      UNROLLED_FOR (i, 4) mean[i] += fade * sums[i];
    }
    const Visit visit = visit_of(row);
    if (visit.partial < 0) total += sink_weight(a.sinks, head_of(row), max * a.score_scale);
    const float inverse = 1 / total;
    UNROLLED_FOR (i, 4) mean[i] *= inverse;

    const AttentionShape& shape = a.pages.shape;
    if (visit.partial < 0) return store(a.out[visit.out_row] + head_of(row) * shape.head_dim + column, mean);
    const size_t index = static_cast<size_t>(visit.partial) * shape.heads + head_of(row);
    store(a.partials.means + index * shape.head_dim + column, mean);
    if (column == 0) a.partials.log_weights[index] = max * a.score_scale + log2f(total);
  }

  // A narrow block's warps each fetch the page that they work on, so they need not wait for each other.
  static DEVICE void meet() { kWide ? barrier() : warp_barrier(); }

  DEVICE void attend() const {
    const Supply supply{a.pages,         a.centres,       list.pages + task.first_page, task.begin, task.end,
                        after_queries(), a.key_area_bytes};
    supply.fetch(task.begin, 0);
    load_queries();
    if constexpr (!kWide) barrier();
    int lengths[2];
    UNROLLED_FOR (half, 2) {
      const int row = first_row() + 8 * half + lane_index() / 4;
      lengths[half] = row < task.rows ? visit_of(row).length : 0;
    }
    const int warp_end = least(static_cast<int>(warp_max(most(lengths[0], lengths[1]))), task.end);

    State state;
    for (int begin = task.begin, stage = 0; begin < task.end; begin += kStageTokens, stage ^= 1) {
      wait_for_copies();
      meet();  // this stage has arrived, and nobody still reads the other
      if (supply.need_expanding()) {
        supply.expand(begin);
        meet();
      }
      if (begin + kStageTokens < task.end) supply.fetch(begin + kStageTokens, stage ^ 1);
      const int position = begin + first_token();
      if (position >= warp_end) continue;
      Scores scores = {};
      std::byte *keys = supply.tile(Supply::kKeys, stage), *values = supply.tile(Supply::kValues, stage);
      a.pages.types.keys == CacheType::kBF16 ? score<true>(keys, scores) : score<false>(keys, scores);
      UNROLLED_FOR (half, 2) soften(scores, half, lengths[half], position, state);
      a.pages.types.values == CacheType::kBF16 ? add_values<true>(values, scores, state)
                                               : add_values<false>(values, scores, state);
    }
    barrier();
    share(state);
    barrier();
    const int column = thread_index() % (kDim / 4) * 4;
    if (column >= a.pages.shape.head_dim) return;
    for (int row = thread_index() / (kDim / 4); row < task.rows; row += kThreads / (kDim / 4)) write(row, column);
  }

  static DEVICE void run(const Arguments& arguments) {
    const TaskList tasks = *arguments.list;
    if (block_y() >= tasks.count) return;
    const AttentionShape& shape = arguments.pages.shape;
    Attend{arguments, tasks, tasks.tasks[block_y()], shape.heads / shape.kv_heads}.attend();
  }
};

// A warp merges one head of one query.
struct Merge {
  using Arguments = MergeArguments;
  static constexpr int kThreads = 128, kBlocks = 8, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    const int head = block_x() * (kThreads / kWarp) + warp_index(), dim = a.shape.head_dim;
    const PartialRange range = a.ranges[block_y()];
    if (head >= a.shape.heads || range.count == 0) return;
    const auto index_of_part = [&](int part) { return static_cast<size_t>(range.first + part) * a.shape.heads + head; };

    float max = -kInfinity;
    for (int part = lane_index(); part < range.count; part += kWarp) {
      max = fmaxf(max, a.partials.log_weights[index_of_part(part)]);
    }
    max = across_lanes<Max>(max);
    for (int column = 4 * lane_index(); column < dim; column += 4 * kWarp) {
      Floats mean{};
      float total = sink_weight(a.sinks, head, max);
      for (int part = 0; part < range.count; ++part) {
        const float weight = fast_exp2(a.partials.log_weights[index_of_part(part)] - max);
        const auto values = load<Floats>(a.partials.means + index_of_part(part) * dim + column);
        total += weight;
        UNROLLED_FOR (i, 4) mean[i] += weight * values[i];
      }
      const float inverse = 1 / total;
      UNROLLED_FOR (i, 4) mean[i] *= inverse;
      store(a.out[block_y()] + head * dim + column, mean);
    }
  }
};

template <size_t kIndex = 0>
void add_head_sizes(Kernels& kernels) {
  kernels.attend_narrow[kIndex] = kernel_of<Attend<kHeadDims[kIndex], false>>();
  kernels.attend_wide[kIndex] = kernel_of<Attend<kHeadDims[kIndex], true>>();
  if constexpr (kIndex + 1 < kHeadDims.size()) add_head_sizes<kIndex + 1>(kernels);
}

}  // namespace

void add_attention_kernels(Kernels& kernels) {
  add_head_sizes(kernels);
  kernels.merge = kernel_of<Merge>();
}

}  // namespace pagoda::cuda
