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
inline constexpr int kGroupColumns = 32;
inline constexpr int kWidestSlab = 128;

constexpr DType stored_type(DType type) { return type == DType::kF32 ? DType::kF16 : type; }

// 16-bit weights stay row after row, as cuBLASLt wants them.
template <DType kType>
struct Layout {
  static constexpr bool kQuantized = false;
  static constexpr int kGroups = 2;
  static constexpr int kColumns = kGroups * kGroupColumns;
  static constexpr size_t offset(size_t slab) { return slab * kTileRows * kColumns * 2; }
};

// A quantised slab holds, each for all lanes in turn:
//   low     the codes' low bits, 16 bytes at a time. An octet of 8-bit codes is in plain order. An octet of nibbles is
//   a
//           word with the even columns in its lower half and the odd in its upper, so that a mask gives an F16 pair.
//   high    the fifth and sixth bits, if any, in the same even and odd halves
//   scales  for each r, a word a group: an F16 for each of the two rows, or in the K types two bytes for each (the
//           scale and the min, or the scales of the group's two halves plus 128)
// In the K types, every two slabs are followed by their steps: for each r, two rows' steps and negated min steps.
template <DType kType>
  requires(is_quantized(kType))
struct Layout<kType> {
  using Block = QuantBlock<kType>;
  static constexpr bool kQuantized = true;
  static constexpr int kGroups = 4;
  static constexpr int kColumns = kGroups * kGroupColumns;
  static constexpr bool kHasSteps = Block::kGroups > 1;
  static constexpr int kLowBits = Block::kBits == 8 ? 8 : 4;
  static constexpr int kHighBits = Block::kBits - kLowBits;
  static constexpr int kLowWords = 2 * kLowBits;  // of a lane
  static constexpr int kHighWords = 2 * kHighBits;

  static constexpr int kHighOffset = kLowWords * 128;
  static constexpr int kScalesOffset = kHighOffset + kHighWords * 128;
  static constexpr int kSlabBytes = kScalesOffset + 128;
  static constexpr int kStepsBytes = kHasSteps ? 64 : 0;

  // Slabs are counted through the whole matrix.
  static constexpr size_t offset(size_t slab) { return slab * kSlabBytes + slab / 2 * kStepsBytes; }
  static constexpr size_t steps_offset(size_t slab) { return offset(slab | 1) + kSlabBytes; }
  static constexpr int low_offset(int lane, int word) { return word / 4 * 512 + lane * 16 + word % 4 * 4; }
};

}  // namespace pagoda::cuda
