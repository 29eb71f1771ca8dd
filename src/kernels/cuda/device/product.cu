// A few tokens times a matrix, at the speed of reading the matrix.
#include "kernels/cuda/device/epilogue.cuh"
#include "kernels/cuda/device/share.cuh"

namespace pagoda::cuda {
namespace {

constexpr int kSumsStride = kPairRows + 4;  // spreads a warp's writes over all banks

// A block has one team of rows, and some pairs of tiles. Neighbouring blocks share what is larger in the L2 cache:
// the weights if all tokens go through the same, and otherwise the inputs.
struct Work {
  Team team;
  int first_pair;

  DEVICE Work(const ProductArguments& a, int tokens)
      : team(a.routing.teams ? load<Team>(a.routing.teams + block_y())
                             : Team{0, block_x() * tokens, least(tokens, a.epilogue.out.count - block_x() * tokens)}),
        first_pair((a.routing.teams ? block_x() : block_y()) * (kProductWarps / a.splits)) {}
};

DEVICE int token_of(const ProductArguments& a, int row) { return a.routing.tokens ? a.routing.tokens[row] : row; }

DEVICE float* sums_of(int warp, int row, int tokens) {
  return reinterpret_cast<float*>(shared_memory()) + (warp * tokens + row) * kSumsStride;
}

// Adds up the warps that shared each pair.
DEVICE void write_outputs(const ProductArguments& a, int tokens) {
  const Work work(a, tokens);
  const bool gated = a.second.data != nullptr;
  const int width = gated ? kTileRows : kPairRows, columns = kProductWarps / a.splits * width;
  for (int index = thread_index(); index < work.team.rows * columns; index += kProductWarps * kWarp) {
    const int own_row = index / columns, own = index % columns, column = work.first_pair * width + own;
    if (column >= a.epilogue.out.width) continue;
    float sum = 0, second = 0;
    for (int split = 0; split < a.splits; ++split) {
      const float* sums = sums_of(own / width * a.splits + split, own_row, tokens) + own % width;
      sum += sums[0];
      if (gated) second += sums[kTileRows];
    }
    const int row = work.team.first_row + own_row;
    const Cell cell{token_of(a, row), row, column, work.team.member * a.tiles * kTileRows};
    a.epilogue.out[row][column] = output_of(a.epilogue, cell, sum, second);
  }
}

// Weights go from VRAM through registers to the tensor cores, as the 16 rows of an mma whose 8 columns are tokens.
template <DType kType, int kTokens>
struct Product {
  using Arguments = ProductArguments;
  using L = Layout<kType>;
  static constexpr int kBands = kTokens / 8;
  static constexpr int kThreads = kProductWarps * kWarp;
  static constexpr int kBlocks = kTokens == 8 && kType != DType::kQ8_0 ? 2 : 1;
  static constexpr int kSharedBytes = kProductWarps * kTokens * kSumsStride * sizeof(float);

  static DEVICE void fetch(const Arguments& a, int tile, int slab, Share<kType> (&shares)[2]) {
    const bool gated = a.second.data != nullptr;
    shares[0].fetch(a.first, tile, slab);
    shares[1].fetch(gated ? a.second : a.first, gated ? tile : tile + 1, slab);
  }

  static DEVICE void accumulate(const Arguments& a, const Team& team, int pair, Floats (&sums)[2][kBands]) {
    const int tile = team.member * a.tiles + (a.second.data ? pair : 2 * pair);
    int slab = warp_index() % a.splits;
    Share<kType> next[2];
    fetch(a, tile, slab, next);
    const uint16_t* inputs[kBands];
    UNROLLED_FOR (band, kBands) {
      const int token = token_of(a, team.first_row + least(8 * band + lane_index() / 4, team.rows - 1));
      inputs[band] = a.in.values + static_cast<size_t>(token) * a.in.stride + lane_index() % 4 * 8;
    }
    for (; slab < a.first.slabs; slab += a.splits) {
      // The inputs are asked for first, so that they do not queue behind the next weights.
      Words x[L::kGroups][kBands];
      UNROLLED_FOR (band, kBands) {
        UNROLLED_FOR (group, L::kGroups) {
          x[group][band] = load<Words>(inputs[band] + slab * L::kColumns + group * kGroupColumns);
        }
      }
      const Share<kType> shares[2] = {next[0], next[1]};
      if (slab + a.splits < a.first.slabs) fetch(a, tile, slab + a.splits, next);
      UNROLLED_FOR (i, 2) {
        UNROLLED_FOR (group, L::kGroups) {
          multiply_group<kType == DType::kBF16>(shares[i].octet(group, 0), shares[i].octet(group, 1), x[group],
                                                sums[i]);
        }
      }
    }
  }

  static DEVICE void run(const Arguments& a) {
    const Work work(a, kTokens);
    if (work.team.rows == 0) return;
    const int pair = work.first_pair + warp_index() / a.splits;
    Floats sums[2][kBands] = {};
    if (pair < a.pairs) accumulate(a, work.team, pair, sums);
    UNROLLED_FOR (tile, 2) {
      UNROLLED_FOR (band, kBands) {
        UNROLLED_FOR (i, 4) {
          const int row = 8 * band + lane_index() % 4 * 2 + i % 2;
          sums_of(warp_index(), row, kTokens)[tile * kTileRows + i / 2 * 8 + lane_index() / 4] = sums[tile][band][i];
        }
      }
    }
    barrier();
    write_outputs(a, kTokens);
  }
};

}  // namespace

void add_product_kernels(Kernels& kernels) {
  for_stored_types([&]<DType kType>() {
    auto& sizes = kernels.product[static_cast<size_t>(kType)];
    sizes[0] = kernel_of<Product<kType, kProductTokens[0]>>();
    sizes[1] = kernel_of<Product<kType, kProductTokens[1]>>();
    sizes[2] = kernel_of<Product<kType, kProductTokens[2]>>();
  });
}

}  // namespace pagoda::cuda
