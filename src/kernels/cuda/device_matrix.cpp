#include "kernels/cuda/device_matrix.h"

#include <algorithm>

#include "base/units.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cuda/weight_layout.h"

namespace pagoda::cuda {
namespace {

constexpr size_t kUploadBytes = 32 << 20;  // that are repacked at a time

template <class T>
void write_unaligned(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

// The low `bits` of bytes 0, 2, 4 and 6, side by side.
constexpr uint32_t squeeze(uint64_t bytes, int bits) {
  const auto mask = [](int width) { return (uint64_t{1} << width) - 1; };
  bytes &= 0x0001'0001'0001'0001U * mask(bits);
  bytes = (bytes | bytes >> (16 - bits)) & 0x0000'0001'0000'0001U * mask(2 * bits);
  return (bytes | bytes >> (32 - 2 * bits)) & mask(4 * bits);
}

constexpr uint32_t even_and_odd(uint64_t codes, int bits) {
  return squeeze(codes, bits) | squeeze(codes >> 8, bits) << 16;
}

// Adds `bits` of each of an octet's codes to the word that `word_at` finds.
template <class WordAt>
void pack_plane(uint64_t codes, int bits, int octet, const WordAt& word_at) {
  const int at = 4 * octet * bits;
  std::byte* word = word_at(at / 16);
  write_unaligned(word, read_unaligned<uint32_t>(word) | even_and_odd(codes, bits) << at % 16);
}

template <class L>
void pack_octet(uint64_t codes, int lane, int octet, std::byte* slab) {
  const auto low = [&](int word) { return slab + L::low_offset(lane, word); };
  if constexpr (L::kLowBits == 8) {
    write_unaligned(low(2 * octet), codes);
  } else if constexpr (L::Block::kHasLevels) {
    write_unaligned(low(octet), squeeze(codes | codes >> 4, 8));
  } else {
    pack_plane(codes, L::kLowBits, octet, low);
  }
  if constexpr (L::kHighBits > 0) {
    pack_plane(codes >> L::kLowBits, L::kHighBits, octet,
               [&](int word) { return slab + L::kHighOffset + (lane * L::kHighWords + word) * 4; });
  }
}

// `own` counts groups of 32 within the block.
template <class L, class Block>
void pack_scales(const Block& block, int own, int half, std::byte* out) {
  if constexpr (L::kScales == Scales::kPowers) {
    out[half] = static_cast<std::byte>(float_to_f16(bf16_to_float(block.step)) >> 8);
  } else if constexpr (!L::kHasSteps) {
    const bool is_alone = Block::kGroups == 1;
    write_unaligned(out + 2 * half, is_alone ? block.step : float_to_f16(f16_to_float(block.step) * block.scales[own]));
    if constexpr (Block::kHasMins) write_unaligned<uint16_t>(out + L::kPlaneBytes + 2 * half, block.min_step ^ 0x8000);
  } else if constexpr (L::kScales == Scales::kBytesAndMins) {
    out[half] = static_cast<std::byte>(block.scales[own]);
    out[2 + half] = static_cast<std::byte>(block.mins[own]);
  } else {
    for (int i = 0; i < 2; ++i) {
      const int scale = block.scales[2 * own + i];
      out[2 * i + half] = static_cast<std::byte>(Block::kHasMins ? scale | block.mins[2 * own + i] << 4 : scale + 128);
    }
  }
}

template <DType kType>
  requires(is_quantized(kType))
void pack_row(const TensorView& tensor, int64_t row, int /*padded_columns*/, std::byte* tile) {
  using L = Layout<kType>;
  constexpr int kBlockGroups = QuantBlock<kType>::kValues / kGroupColumns;
  const int r = static_cast<int>(row % 8), half = static_cast<int>(row / 8 % 2);
  for (int index = 0; index < tensor.columns / QuantBlock<kType>::kValues; ++index) {
    const auto block = read_block<kType>(tensor.row(row), index);
    for (int own = 0; own < kBlockGroups; ++own) {
      const int group = (index * kBlockGroups + own) % L::kGroups;
      std::byte* slab = tile + L::offset((index * kBlockGroups + own) / L::kGroups);
      for (int q = 0; q < 4; ++q) {
        const auto codes = read_unaligned<uint64_t>(block.codes + own * kGroupColumns + 8 * q);
        pack_octet<L>(codes, 4 * r + q, 2 * group + half, slab);
      }
      pack_scales<L>(block, own, half, slab + L::scales_offset(r, group));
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

  size_t bytes(int64_t rows) const { return round_up(rows, kPairRows) / kTileRows * tile_bytes; }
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

// The tensors follow each other, each from a multiple of `alignment` rows on.
DeviceMatrix::Part load_part(std::span<const TensorView> tensors, int alignment, Queue& queue, cpu::ThreadPool& pool) {
  int rows = 0;
  for (const TensorView& tensor : tensors) rows = round_up(rows, alignment) + static_cast<int>(tensor.rows);
  const Extent extent = extent_of(tensors[0]);
  Memory<std::byte> memory = queue.allocate<std::byte>(extent.bytes(rows));
  int row = 0;
  for (const TensorView& tensor : tensors) {
    const int end = round_up(row + static_cast<int>(tensor.rows), &tensor == &tensors.back() ? kPairRows : alignment);
    upload_tiles(tensor, (end - row) / kTileRows, memory.get() + row / kTileRows * extent.tile_bytes, queue, pool);
    row = end;
  }
  return {stored_type(tensors[0].type), 0, rows, extent.padded_columns, {memory.get(), extent.slabs}, memory};
}

}  // namespace

std::unique_ptr<DeviceMatrix> DeviceMatrix::joined(std::span<const TensorView> tensors, Queue& queue, int threads) {
  cpu::ThreadPool pool(threads);
  auto matrix = std::make_unique<DeviceMatrix>();
  for (int row = 0; !tensors.empty(); row += matrix->parts_.back().rows) {
    const auto other = std::ranges::find_if(
        tensors, [&](const TensorView& t) { return stored_type(t.type) != stored_type(tensors[0].type); });
    matrix->parts_.emplace_back(load_part({tensors.begin(), other}, kTileRows, queue, pool)).first_row = row;
    tensors = {other, tensors.end()};
  }
  return matrix;
}

std::unique_ptr<DeviceMatrix> DeviceMatrix::stacked(std::span<const TensorView> tensors, Queue& queue, int threads) {
  cpu::ThreadPool pool(threads);
  auto matrix = std::make_unique<DeviceMatrix>();
  matrix->parts_.emplace_back(load_part(tensors, kPairRows, queue, pool)).rows = static_cast<int>(tensors[0].rows);
  return matrix;
}

size_t DeviceMatrix::packed_bytes(const TensorView& tensor) { return extent_of(tensor).bytes(tensor.rows); }

}  // namespace pagoda::cuda
