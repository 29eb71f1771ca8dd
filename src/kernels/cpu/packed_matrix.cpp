#include "kernels/cpu/packed_matrix.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "kernels/cpu/stripe.h"

namespace pagoda::cpu {
namespace {

// Puts `kBits` of each code, from bit `shift` up, into one lane of `planes`.
template <int kBits, int kCount>
void pack_bits(const uint8_t* codes, int shift, int lane, Planes<uint32_t, kCount>& planes) {
  constexpr int kQuads = 8 / kBits;
  for (int plane = 0; plane < kCount; ++plane) {
    uint32_t word = 0;
    for (int quad = 0; quad < kQuads; ++quad) {
      word |= (read_unaligned<uint32_t>(codes + (plane * kQuads + quad) * 4) >> shift & byte_mask(kBits))
              << (quad * kBits);
    }
    planes[plane][lane] = word;
  }
}

template <int kBits, int kCount>
uint32_t unpack_bits(const Planes<uint32_t, kCount>& planes, int quad, int lane) {
  return planes[quad * kBits / 8][lane] >> (quad * kBits % 8) & byte_mask(kBits);
}

template <DType kType>
void pack_lane(const TensorView& tensor, const std::byte* row, int index, int lane, StripeBlock<kType>& out) {
  using Layout = StripeBlock<kType>;
  if constexpr (is_quantized(kType)) {
    const QuantBlock<kType> block = read_block<kType>(row, index);
    pack_bits<Layout::kLowBits>(block.codes, 0, lane, out.low);
    if constexpr (Layout::kHighBits > 0) pack_bits<Layout::kHighBits>(block.codes, Layout::kLowBits, lane, out.high);
    for (int g = 0; g < block.kGroups; ++g) {
      if constexpr (Layout::kScalesOverMins) {
        out.min_pairs[g / 2][lane][g % 2] = block.scales[g] << 4 | block.mins[g];
      } else if constexpr (block.kGroups > 1) {
        out.scales[g][lane] = block.scales[g];
        if constexpr (block.kHasMins) out.min_pairs[g / 2][lane][g % 2] = block.mins[g];
      }
    }
    if constexpr (block.kHasMins) out.min_step[0][lane] = block.min_step;
    out.step[lane] = block.step >> (block.kBf16Step ? 7 : 0);
  } else {
    for (int c = 0; c < Layout::kColumns; ++c) {
      out.values[c / Layout::kLaneColumns][lane][c % Layout::kLaneColumns] =
          read_value<kType>(tensor, row, index * Layout::kColumns + c);
    }
  }
}

template <DType kType>
void unpack_lane(const StripeBlock<kType>& in, int lane, float* out) {
  using Layout = StripeBlock<kType>;
  if constexpr (is_quantized(kType)) {
    QuantBlock<kType> block;
    for (int quad = 0; quad < Layout::kColumns / 4; ++quad) {
      uint32_t codes = unpack_bits<Layout::kLowBits>(in.low, quad, lane);
      if constexpr (Layout::kHighBits > 0)
        codes |= unpack_bits<Layout::kHighBits>(in.high, quad, lane) << Layout::kLowBits;
      std::memcpy(block.codes + quad * 4, &codes, 4);
    }
    for (int g = 0; g < block.kGroups; ++g) {
      if constexpr (Layout::kScalesOverMins) {
        block.scales[g] = in.min_pairs[g / 2][lane][g % 2] >> 4;
        block.mins[g] = in.min_pairs[g / 2][lane][g % 2] & 15;
      } else if constexpr (block.kGroups > 1) {
        block.scales[g] = in.scales[g][lane];
        if constexpr (block.kHasMins) block.mins[g] = in.min_pairs[g / 2][lane][g % 2];
      }
    }
    if constexpr (block.kHasMins) block.min_step = in.min_step[0][lane];
    block.step = in.step[lane] << (block.kBf16Step ? 7 : 0);
    block.to_floats(out);
  } else {
    for (int c = 0; c < Layout::kColumns; ++c) {
      out[c] = to_float<kType>(in.values[c / Layout::kLaneColumns][lane][c % Layout::kLaneColumns]);
    }
  }
}

template <DType kType>
PackedMatrix::Part pack(const TensorView& tensor, int first_row, Arena& arena, ThreadPool& pool) {
  using Layout = StripeBlock<kType>;
  static_assert(10 * sizeof(Layout) <= 11 * kStripeRows * TensorView{kType, 1, Layout::kColumns}.row_bytes());
  PAGODA_CHECK(tensor.columns % Layout::kColumns == 0);
  const int rows = static_cast<int>(tensor.rows);
  const int blocks = static_cast<int>(tensor.columns / Layout::kColumns);
  PackedMatrix::Part part{kType, first_row, rows, ceil_div(rows, kStripeRows), blocks * sizeof(Layout)};
  part.memory = arena.allocate(part.stripes * part.stripe_bytes);
  pool.run(part.stripes, [&](int stripe, int /*thread*/) {
    auto* out = reinterpret_cast<Layout*>(part.stripe(stripe));
    for (int lane = 0; lane < std::min(kStripeRows, rows - stripe * kStripeRows); ++lane) {
      const std::byte* row = tensor.row(stripe * kStripeRows + lane);
      for (int block = 0; block < blocks; ++block) pack_lane(tensor, row, block, lane, out[block]);
    }
  });
  return part;
}

}  // namespace

PackedMatrix::PackedMatrix(std::span<const TensorView> tensors, Arena& arena, ThreadPool& pool)
    : columns_(static_cast<int>(tensors.front().columns)) {
  int first_row = 0;
  for (const TensorView& tensor : tensors) {
    PAGODA_CHECK(tensor.columns == columns_ && first_row % 16 == 0);
    parts_.push_back(
        visit_type(tensor.type, [&]<DType kType>() { return pack<kType>(tensor, first_row, arena, pool); }));
    first_row += parts_.back().rows;
    stripes_ += parts_.back().stripes;
  }
}

Stripe PackedMatrix::stripe(int index) const {
  const Part* part = parts_.data();
  for (; index >= part->stripes; ++part) index -= part->stripes;
  const int row = index * kStripeRows;
  return {part->type, part->stripe(index), part->first_row + row, std::min(kStripeRows, part->rows - row)};
}

void PackedMatrix::read_row(int row, float* out, Write write) const {
  const auto part = std::ranges::find_if(parts_, [&](const Part& p) { return row < p.first_row + p.rows; });
  PAGODA_CHECK(row >= 0 && part != parts_.end());
  row -= part->first_row;
  visit_type(part->type, [&]<DType kType>() {
    constexpr int kColumns = StripeBlock<kType>::kColumns;
    const auto* block = reinterpret_cast<const StripeBlock<kType>*>(part->stripe(row / kStripeRows));
    for (float* to = out; to < out + columns_; to += kColumns) {
      float values[kColumns];
      unpack_lane(*block++, row % kStripeRows, values);
      for (int c = 0; c < kColumns; ++c) to[c] = write == Write::kAdd ? to[c] + values[c] : values[c];
    }
  });
}

}  // namespace pagoda::cpu
