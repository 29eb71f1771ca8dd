// The first half of an adapter's update: tokens times its down matrices. The second half is in epilogue.cuh.
#include "kernels/cuda/device/share.cuh"

namespace pagoda::cuda {
namespace {

// A block lowers one team of tokens to one tile of ranks. There are few such tiles, so all its warps share the columns.
struct Lower {
  using Arguments = LowerArguments;
  using L = Layout<DType::kF16>;
  static constexpr int kThreads = 1024, kBlocks = 1;
  static constexpr int kSums = kLowerTokens * kTileRows;  // of a warp
  static constexpr int kSharedBytes = kThreads / kWarp * kSums * sizeof(float);

  static DEVICE Words as_bf16(Words words) {
    UNROLLED_FOR (i, 4) words[i] = bf16_pair(f16_in(words, 2 * i), f16_in(words, 2 * i + 1));
    return words;
  }

  static DEVICE Floats accumulate(const Inputs& in, const WeightView& down, int tile, int token) {
    const uint16_t* inputs = in.values + static_cast<size_t>(token) * in.stride + lane_index() % 4 * 8;
    Floats sums[1] = {};
    for (int slab = warp_index(); slab < down.slabs; slab += thread_count() / kWarp) {
      Share<DType::kF16> share;
      share.fetch(down, tile, slab);
      UNROLLED_FOR (group, L::kGroups) {
        const Words x[1] = {load<Words>(inputs + slab * L::kColumns + group * kGroupColumns)};
        const Words top = share.octet(group, 0), bottom = share.octet(group, 1);
        in.bf16 ? multiply_group<true>(as_bf16(top), as_bf16(bottom), x, sums)
                : multiply_group<false>(top, bottom, x, sums);
      }
    }
    return sums[0];
  }

  static DEVICE void run(const Arguments& a) {
    const bool is_first = block_x() < a.first.most_tiles;
    const Lowering& lowering = is_first ? a.first : a.second;
    const int tile = is_first ? block_x() : block_x() - a.first.most_tiles;
    const auto team = load<Team>(a.teams + block_y());
    const int rows = least(team.rows, a.out.count - team.first_row);
    if (rows <= 0 || team.member >= lowering.adapters) return;
    const TileRange range = lowering.ranges[team.member];
    if (tile >= range.count) return;

    const int lane = lane_index();
    const Floats own = accumulate(a.in, lowering.down, range.first + tile, team.first_row + least(lane / 4, rows - 1));
    auto* sums = reinterpret_cast<float*>(shared_memory());
    UNROLLED_FOR (i, 4) sums[warp_index() * kSums + (lane % 4 * 2 + i % 2) * kTileRows + i / 2 * 8 + lane / 4] = own[i];
    barrier();
    for (int index = thread_index(); index < rows * kTileRows; index += thread_count()) {
      float sum = 0;
      for (int warp = 0; warp < thread_count() / kWarp; ++warp) sum += sums[warp * kSums + index];
      const int token = team.first_row + index / kTileRows;
      a.out[token][block_x() * kTileRows + index % kTileRows] = sum * a.in.scales[token];
    }
  }
};

}  // namespace

void add_adapter_kernel(Kernels& kernels) { kernels.lower = kernel_of<Lower>(); }

}  // namespace pagoda::cuda
