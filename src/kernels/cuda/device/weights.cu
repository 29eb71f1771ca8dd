// The kernels that turn weights into plain numbers.
#include "kernels/cuda/device/share.cuh"

namespace pagoda::cuda {
namespace {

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
        out[i] = a.adds ? out[i] + value : value;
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

}  // namespace

void add_weight_kernels(Kernels& kernels) {
  kernels.embed = kernel_of<Embed>();
  for_stored_types([&]<DType kType>() {
    if constexpr (is_quantized(kType)) kernels.expand[static_cast<size_t>(kType)] = kernel_of<Expand<kType>>();
  });
}

}  // namespace pagoda::cuda
