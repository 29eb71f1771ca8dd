#include "kernels/cuda/device_matrix.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/units.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cuda/weight_layout.h"

namespace pagoda::cuda {
namespace {

constexpr size_t kUploadBytes = 32 << 20;  // that are repacked at a time

uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(std::min(std::abs(value), 65504.0F) * 0x1p-112F);
  return (std::signbit(value) ? 0x8000 : 0) | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

template <class T>
void write_unaligned(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

// The low `bits` of bytes 0, 2, 4 and 6, side by side.
constexpr uint32_t squeeze(uint64_t bytes, int bits) {
  bytes &= 0x0001'0001'0001'0001U * ((1U << bits) - 1);
  bytes = (bytes | bytes >> (16 - bits)) & 0x0000'0001'0000'0001U * ((1U << 2 * bits) - 1);
  return (bytes | bytes >> (32 - 2 * bits)) & ((1U << 4 * bits) - 1);
}

constexpr uint32_t even_and_odd(uint64_t codes, int bits) {
  return squeeze(codes, bits) | squeeze(codes >> 8, bits) << 16;
}

template <class L>
void pack_octet(uint64_t codes, int lane, int octet, std::byte* slab) {
  if constexpr (L::kLowBits == 8) {
    write_unaligned(slab + L::low_offset(lane, 2 * octet), codes);
  } else {
    write_unaligned(slab + L::low_offset(lane, octet), even_and_odd(codes, 4));
  }
  if constexpr (L::kHighBits > 0) {
    const int at = 4 * octet * L::kHighBits;
    std::byte* word = slab + L::kHighOffset + (lane * L::kHighWords + at / 16) * 4;
    write_unaligned(word, read_unaligned<uint32_t>(word) | even_and_odd(codes >> 4, L::kHighBits) << at % 16);
  }
}

// `own` counts groups within the block.
template <class L>
void pack_scales(const typename L::Block& block, int own, int half, std::byte* word) {
  if constexpr (!L::kHasSteps) {
    write_unaligned(word + 2 * half, block.step);
  } else if constexpr (L::Block::kHasMins) {
    word[half] = static_cast<std::byte>(block.scales[own]);
    word[2 + half] = static_cast<std::byte>(block.mins[own]);
  } else {
    for (int i = 0; i < 2; ++i) word[2 * i + half] = static_cast<std::byte>(block.scales[2 * own + i] + 128);
  }
}

template <DType kType>
  requires(is_quantized(kType))
void pack_row(const TensorView& tensor, int64_t row, int /*padded_columns*/, std::byte* tile) {
  using L = Layout<kType>;
  constexpr int kBlockGroups = L::Block::kValues / kGroupColumns;
  const int r = static_cast<int>(row % 8), half = static_cast<int>(row / 8 % 2);
  for (int index = 0; index < tensor.columns / L::Block::kValues; ++index) {
    const auto block = read_block<kType>(tensor.row(row), index);
    for (int own = 0; own < kBlockGroups; ++own) {
      const int group = (index * kBlockGroups + own) % L::kGroups;
      std::byte* slab = tile + L::offset((index * kBlockGroups + own) / L::kGroups);
      for (int q = 0; q < 4; ++q) {
        const auto codes = read_unaligned<uint64_t>(block.codes + own * kGroupColumns + 8 * q);
        pack_octet<L>(codes, 4 * r + q, 2 * group + half, slab);
      }
      pack_scales<L>(block, own, half, slab + L::kScalesOffset + 16 * r + 4 * group);
    }
    if constexpr (L::kHasSteps) {
      std::byte* steps = tile + L::steps_offset(2 * index) + 8 * r + 2 * half;
      write_unaligned<uint16_t>(steps, block.step);
      write_unaligned<uint16_t>(steps + 4, block.min_step ^ 0x8000);
    }
  }
}

template <DType kType>
  requires(!is_quantized(kType))
void pack_row(const TensorView& tensor, int64_t row, int padded_columns, std::byte* tile) {
  std::byte* out = tile + row % kTileRows * padded_columns * 2;
  if (kType != DType::kF32 && tensor.transposed_stride == 0) {
    std::memcpy(out, tensor.row(row), tensor.row_bytes());
    return;
  }
  for (int64_t column = 0; column < tensor.columns; ++column) {
    const auto value = read_value<kType>(tensor, tensor.row(row), column);
    if constexpr (kType == DType::kF32) {
      write_unaligned(out + 2 * column, float_to_f16(value));
    } else {
      write_unaligned(out + 2 * column, value);
    }
  }
}

struct Extent {
  int slabs;
  int padded_columns;
  size_t tile_bytes;

  size_t bytes(int64_t rows) const { return round_up(rows, 2 * kTileRows) / kTileRows * tile_bytes; }
};

Extent extent_of(const TensorView& tensor) {
  return visit_type(tensor.type, [&]<DType kType>() {
    using L = Layout<kType>;
    const int slabs = ceil_div(static_cast<int>(tensor.columns), L::kColumns);
    return Extent{slabs, slabs * L::kColumns, L::offset(slabs)};
  });
}

// Tiles past the tensor's last row are zeros.
void upload_tiles(const TensorView& tensor, int tiles, std::byte* to, Queue& queue, cpu::ThreadPool& pool) {
  const Extent extent = extent_of(tensor);
  const int at_once = static_cast<int>(ceil_div(kUploadBytes, extent.tile_bytes));
  const auto packed = std::make_unique_for_overwrite<std::byte[]>(std::min(tiles, at_once) * extent.tile_bytes);
  for (int first = 0; first < tiles; first += at_once) {
    const int count = std::min(at_once, tiles - first);
    pool.run(count, [&](int index, int /*thread*/) {
      std::byte* tile = &packed[index * extent.tile_bytes];
      std::memset(tile, 0, extent.tile_bytes);
      const int64_t begin = int64_t{first + index} * kTileRows, end = std::min(begin + kTileRows, tensor.rows);
      visit_type(tensor.type, [&]<DType kType>() {
        for (int64_t row = begin; row < end; ++row) pack_row<kType>(tensor, row, extent.padded_columns, tile);
      });
    });
    queue.copy_now(to + first * extent.tile_bytes, packed.get(), count * extent.tile_bytes);
  }
}

DeviceMatrix::Part load_part(std::span<const TensorView> tensors, int first_row, Queue& queue, cpu::ThreadPool& pool) {
  int rows = 0;
  for (const TensorView& tensor : tensors) rows += static_cast<int>(tensor.rows);
  const Extent extent = extent_of(tensors[0]);
  Memory<std::byte> memory = queue.allocate<std::byte>(extent.bytes(rows));
  int row = 0;
  for (const TensorView& tensor : tensors) {
    PAGODA_CHECK(row % kTileRows == 0);
    const int end = &tensor == &tensors.back() ? round_up(rows, 2 * kTileRows) : row + static_cast<int>(tensor.rows);
    upload_tiles(tensor, (end - row) / kTileRows, memory.get() + row / kTileRows * extent.tile_bytes, queue, pool);
    row = end;
  }
  return {stored_type(tensors[0].type), first_row, rows, extent.padded_columns, {memory.get(), extent.slabs}, memory};
}

}  // namespace

DeviceMatrix::DeviceMatrix(std::span<const TensorView> tensors, Queue& queue, int threads) {
  cpu::ThreadPool pool(threads);
  for (int row = 0; !tensors.empty(); row += parts_.back().rows) {
    const auto other = std::ranges::find_if(tensors, [&](const TensorView& t) { return t.type != tensors[0].type; });
    parts_.push_back(load_part({tensors.begin(), other}, row, queue, pool));
    tensors = {other, tensors.end()};
  }
}

size_t DeviceMatrix::packed_bytes(const TensorView& tensor) { return extent_of(tensor).bytes(tensor.rows); }

}  // namespace pagoda::cuda
