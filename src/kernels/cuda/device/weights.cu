// The kernels that read weights.
#include "kernels/cuda/device/epilogue.cuh"
#include "kernels/cuda/device/share.cuh"

namespace pagoda::cuda {
namespace {

// A few tokens times a matrix, at the speed of reading the matrix. Weights go from VRAM through registers to the
// tensor cores, as the 16 rows of an mma whose 8 columns are tokens. An mma sums over its 16 inputs in any order, so a
// lane feeds it neighbouring columns, which it can read in one access from both the weights and the inputs.
template <DType kType, int kTokens>
struct Product {
  using Arguments = ProductArguments;
  using L = Layout<kType>;
  static constexpr int kBands = kTokens / 8;
  static constexpr int kSumsStride = 2 * kTileRows + 4;  // spreads a warp's writes over all banks
  static constexpr int kThreads = kProductWarps * kWarp;
  static constexpr int kBlocks = kTokens == 8 && kType != DType::kQ8_0 ? 2 : 1;
  static constexpr int kSharedBytes = kProductWarps * kTokens * kSumsStride * sizeof(float);

  static DEVICE void fetch(const Arguments& a, int pair, int slab, Share<kType> (&shares)[2]) {
    const bool gated = a.second.data != nullptr;
    shares[0].fetch(a.first, gated ? pair : 2 * pair, slab);
    shares[1].fetch(gated ? a.second : a.first, gated ? pair : 2 * pair + 1, slab);
  }

  static DEVICE void multiply(const Share<kType>& share, const Words (&x)[kBands][L::kGroups], Floats (&sums)[kBands]) {
    UNROLLED_FOR (group, L::kGroups) {
      const Words top = share.octet(group, 0), bottom = share.octet(group, 1);
      UNROLLED_FOR (half, 2) {
        const Words weights{{top[2 * half], bottom[2 * half], top[2 * half + 1], bottom[2 * half + 1]}};
        UNROLLED_FOR (band, kBands) {
          mma<kType == DType::kBF16>(sums[band], weights, x[band][group][2 * half], x[band][group][2 * half + 1]);
        }
      }
    }
  }

  static DEVICE void accumulate(const Arguments& a, int pair, int slab, Floats (&sums)[2][kBands]) {
    const uint16_t* inputs[kBands];
    UNROLLED_FOR (band, kBands) {
      const int token = least(block_x() * kTokens + 8 * band + lane_index() / 4, a.epilogue.out.count - 1);
      inputs[band] = a.in.values + static_cast<size_t>(token) * a.in.stride + lane_index() % 4 * 8;
    }
    Share<kType> next[2];
    fetch(a, pair, slab, next);
    for (; slab < a.first.slabs; slab += a.splits) {
      // The inputs are asked for first, so that they do not queue behind the next weights.
      Words x[kBands][L::kGroups];
      UNROLLED_FOR (band, kBands) {
        UNROLLED_FOR (group, L::kGroups) {
          x[band][group] = load<Words>(inputs[band] + slab * L::kColumns + group * kGroupColumns);
        }
      }
      const Share<kType> shares[2] = {next[0], next[1]};
      if (slab + a.splits < a.first.slabs) fetch(a, pair, slab + a.splits, next);
      UNROLLED_FOR (tile, 2) multiply(shares[tile], x, sums[tile]);
    }
  }

  static DEVICE float* sums_of(int warp, int token) {
    return reinterpret_cast<float*>(shared_memory()) + (warp * kTokens + token) * kSumsStride;
  }

  // Adds up the warps that shared each pair.
  static DEVICE void write(const Arguments& a, int first_pair, int pairs) {
    const Rows& out = a.epilogue.out;
    const bool gated = a.second.data != nullptr;
    const int width = gated ? kTileRows : 2 * kTileRows, first_token = block_x() * kTokens;
    const int columns = pairs * width, tokens = least(kTokens, out.count - first_token);
    for (int index = thread_index(); index < tokens * columns; index += kThreads) {
      const int token = index / columns, own = index % columns, column = first_pair * width + own;
      if (column >= out.width) continue;
      float sum = 0, second = 0;
      for (int split = 0; split < a.splits; ++split) {
        const float* sums = sums_of(own / width * a.splits + split, token) + own % width;
        sum += sums[0];
        if (gated) second += sums[kTileRows];
      }
      out[first_token + token][column] = output_of(a.epilogue, first_token + token, column, sum, second);
    }
  }

  static DEVICE void run(const Arguments& a) {
    const int pairs = kProductWarps / a.splits, first_pair = block_y() * pairs;
    const int pair = first_pair + warp_index() / a.splits;
    Floats sums[2][kBands] = {};
    if (pair < a.pairs) accumulate(a, pair, warp_index() % a.splits, sums);
    UNROLLED_FOR (tile, 2) {
      UNROLLED_FOR (band, kBands) {
        UNROLLED_FOR (i, 4) {
          const int token = 8 * band + lane_index() % 4 * 2 + i % 2;
          sums_of(warp_index(), token)[tile * kTileRows + i / 2 * 8 + lane_index() / 4] = sums[tile][band][i];
        }
      }
    }
    barrier();
    write(a, first_pair, pairs);
  }
};

// Writes quantised tiles out as F16 rows for cuBLASLt, a slab a warp.
template <DType kType>
struct Expand {
  using Arguments = ExpandArguments;
  using L = Layout<kType>;
  static constexpr int kThreads = 128, kBlocks = 8, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    const int slab = block_x() * (kThreads / kWarp) + warp_index();
    if (slab >= a.weights.slabs) return;
    Share<kType> share;
    share.fetch(a.weights, a.first_tile + block_y(), slab);
    UNROLLED_FOR (half, 2) {
      const size_t row = block_y() * kTileRows + 8 * half + lane_index() / 4;
      uint16_t* out = a.out + (row * a.weights.slabs + slab) * L::kColumns + lane_index() % 4 * 8;
      UNROLLED_FOR (group, L::kGroups) store(out + group * kGroupColumns, share.octet(group, half));
    }
  }
};

// Reads a row of any type, a slab a warp.
struct Embed {
  using Arguments = EmbedArguments;
  static constexpr int kThreads = 128, kBlocks = 4, kSharedBytes = 0;
  static constexpr int kTypes = kDTypes.size();

  template <DType kType>
  static DEVICE void read(const Arguments& a, int row, int slab) {
    using L = Layout<kType>;
    if (lane_index() / 4 != row % 8) return;
    Share<kType> share;
    share.fetch(a.table, row / kTileRows, slab);
    UNROLLED_FOR (group, L::kGroups) {
      const int column = slab * L::kColumns + group * kGroupColumns + lane_index() % 4 * 8;
      if (column >= a.out.width) return;
      const Words octet = row % kTileRows < 8 ? share.octet(group, 0) : share.octet(group, 1);
      float* out = a.out[block_y()] + column;
      UNROLLED_FOR (i, 8) {
        const auto bits = static_cast<uint16_t>(octet[i / 2] >> (i % 2 * 16));
        const float value = kType == DType::kBF16 ? float_of(uint32_t{bits} << 16) : widen_f16(bits);
        out[i] = a.write == Write::kAdd ? out[i] + value : value;
      }
    }
  }

  template <int kIndex = 0>
  static DEVICE void read_any(const Arguments& a, int row, int slab) {
    constexpr auto kType = static_cast<DType>(kIndex);
    if constexpr (stored_type(kType) == kType) {
      if (a.type == kType) return read<kType>(a, row, slab);
    }
    if constexpr (kIndex + 1 < kTypes) read_any<kIndex + 1>(a, row, slab);
  }

  static DEVICE void run(const Arguments& a) {
    const int id = a.ids[block_y()], slab = block_x() * (kThreads / kWarp) + warp_index();
    if (slab < a.table.slabs) read_any(a, is_pending(id) ? a.previous[draw_of(id)].token : id, slab);
  }
};

template <size_t kIndex = 0>
void add_types(Kernels& kernels) {
  constexpr DType kType = kDTypes[kIndex].type;
  if constexpr (stored_type(kType) == kType) {
    kernels.product[kIndex][0] = kernel_of<Product<kType, kProductTokens[0]>>();
    kernels.product[kIndex][1] = kernel_of<Product<kType, kProductTokens[1]>>();
    kernels.product[kIndex][2] = kernel_of<Product<kType, kProductTokens[2]>>();
  }
  if constexpr (is_quantized(kType)) kernels.expand[kIndex] = kernel_of<Expand<kType>>();
  if constexpr (kIndex + 1 < kDTypes.size()) add_types<kIndex + 1>(kernels);
}

}  // namespace

void add_weight_kernels(Kernels& kernels) {
  kernels.embed = kernel_of<Embed>();
  add_types(kernels);
}

}  // namespace pagoda::cuda
