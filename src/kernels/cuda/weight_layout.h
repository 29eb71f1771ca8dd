// How weights lie in VRAM, so that a warp reads them in whole lines and each lane finds its own tensor-core operands.
//
// A matrix is cut into tiles of 16 rows, and a tile into slabs of a few groups of 32 columns. Of each group, lane
// 4r + q owns two octets: columns 8q to 8q + 7 of row r, and the same of row r + 8. Rows are padded with zeros to whole
// slabs, and matrices to an even number of tiles.
#pragma once

#include <cstddef>

#include "kernels/codec.h"

namespace pagoda::cuda {

inline constexpr int kTileRows = 16;
inline constexpr int kPairRows = 2 * kTileRows;
inline constexpr int kGroupColumns = 32;
inline constexpr int kWidestSlab = 128;

// The type whose layout and kernels a type uses.
constexpr DType stored_type(DType type) {
  return type == DType::kF32 ? DType::kF16 : type == DType::kIQ4_XS ? DType::kIQ4_NL : type;
}

// Calls `visit.operator()<type>()` for each type that has kernels.
template <size_t kIndex = 0, class Visit>
void for_stored_types(const Visit& visit) {
  constexpr DType kType = kDTypes[kIndex].type;
  if constexpr (stored_type(kType) == kType) visit.template operator()<kType>();
  if constexpr (kIndex + 1 < kDTypes.size()) for_stored_types<kIndex + 1>(visit);
}

// What a group has for its rows r and r + 8, side by side.
enum class Scales {
  kF16,           // two F16
  kF16WithMins,   // the same, and in a second plane two F16 to add
  kPowers,        // the upper bytes of two F16
  kBytesAndMins,  // two scales and then two mins, to go with steps
  kByteHalves,    // two scales plus 128 for each 16 columns, to go with steps
  kNibbleHalves,  // the same, each a scale in the lower nibble and a min in the upper
};

template <class Block>
constexpr Scales scales_of() {
  if (Block::kBf16Step) return Scales::kPowers;
  if (Block::kGroups == 1) return Block::kHasMins ? Scales::kF16WithMins : Scales::kF16;
  if (Block::kGroupValues == kGroupColumns) return Scales::kBytesAndMins;
  return Block::kHasMins ? Scales::kNibbleHalves : Scales::kByteHalves;
}

// 16-bit weights stay row after row, as cuBLASLt wants them.
template <DType kType>
struct Layout {
  static constexpr bool kQuantized = false;
  static constexpr int kGroups = 2;
  static constexpr int kColumns = kGroups * kGroupColumns;
  static constexpr size_t offset(size_t slab) { return slab * kTileRows * kColumns * 2; }
};

// A quantised slab holds, each for all lanes in turn:
//   low     the codes' low 2, 4 or 8 bits, 16 bytes at a time. Bytes, and nibbles that name levels, are in plain order.
//           Other words have even columns in their lower half and odd in the upper, so that a mask gives an F16 pair.
//   high    the one or two bits that are left, if any, in the same even and odd halves
//   scales  for each r, those of the four groups
// In the K types, every two slabs are followed by their steps: for each r, two rows' steps and negated min steps.
template <DType kType>
  requires(is_quantized(kType))
struct Layout<kType> {
  using Block = QuantBlock<stored_type(kType)>;
  static constexpr bool kQuantized = true;
  static constexpr int kGroups = 4;
  static constexpr int kColumns = kGroups * kGroupColumns;
  static constexpr Scales kScales = scales_of<Block>();
  static constexpr bool kHasSteps = Block::kGroups > 1;
  static constexpr int kLowBits = std::bit_floor(unsigned{Block::kBits});
  static constexpr int kHighBits = Block::kBits - kLowBits;
  static constexpr int kLowWords = 2 * kLowBits;  // of a lane
  static constexpr int kHighWords = 2 * kHighBits;
  static constexpr int kScaleBytes = kScales == Scales::kPowers ? 2 : 4;  // of a group

  static constexpr int kHighOffset = kLowWords * 128;
  static constexpr int kScalesOffset = kHighOffset + kHighWords * 128;
  static constexpr int kPlaneBytes = 8 * kGroups * kScaleBytes;
  static constexpr int kSlabBytes = kScalesOffset + (kScales == Scales::kF16WithMins ? 2 : 1) * kPlaneBytes;
  static constexpr int kStepsBytes = kHasSteps ? 64 : 0;

  // Slabs are counted through the whole matrix.
  static constexpr size_t offset(size_t slab) { return slab * kSlabBytes + slab / 2 * kStepsBytes; }
  static constexpr size_t steps_offset(size_t slab) { return offset(slab | 1) + kSlabBytes; }
  static constexpr int low_offset(int lane, int word) { return word / 4 * 512 + lane * 16 + word % 4 * 4; }
  static constexpr int scales_offset(int r, int group) { return kScalesOffset + (r * kGroups + group) * kScaleBytes; }
};

}  // namespace pagoda::cuda
