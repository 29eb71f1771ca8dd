#include "kernels/quantize.h"

#include <cmath>

#include "base/error.h"
#include "kernels/codec.h"
#include "kernels/cpu/thread_pool.h"

namespace pagoda {
namespace {

constexpr int kBlockValues = 32;
using Values = std::array<float, kBlockValues>;

template <DType kType>
Values read_values(const TensorView& tensor, const std::byte* row, int64_t first) {
  std::array<Stored<kType>, kBlockValues> stored;
  if (tensor.transposed_stride) {
    for (int i = 0; i < kBlockValues; ++i) stored[i] = read_value<kType>(tensor, row, first + i);
  } else {
    std::memcpy(stored.data(), row + first * sizeof(Stored<kType>), sizeof(stored));
  }
  Values values;
  std::ranges::transform(stored, values.begin(), to_float<kType>);
  return values;
}

// The value furthest from zero. Floats of one sign are in the order of their bits, and integers vectorise.
float extreme_of(const Values& values) {
  int32_t positive = 0, negative = 0;
  for (const float value : values) {
    positive = std::max(positive, std::bit_cast<int32_t>(value));
    negative = std::max(negative, std::bit_cast<int32_t>(-value));
  }
  return positive >= negative ? std::bit_cast<float>(positive) : -std::bit_cast<float>(negative);
}

// Q8_0's levels are ±127. Q4_0's run from −8 to 7, so the extreme goes to −8, whatever its sign.
void write_block(const Values& values, DType type, uint8_t* out) {
  const float step = type == DType::kQ8_0 ? std::abs(extreme_of(values)) / 127 : extreme_of(values) / -8;
  const uint16_t step_bits = float_to_f16(step);
  std::memcpy(out, &step_bits, 2);
  // An infinite step makes the block's values NaN, whatever its codes are.
  if ((step_bits & 0x7C00) == 0x7C00) return;
  const float scale = std::isnormal(step) ? 1 / step : 0;
  if (type == DType::kQ8_0) {
    for (int i = 0; i < kBlockValues; ++i) {
      const float level = values[i] * scale;
      out[2 + i] = static_cast<int32_t>(level + std::copysign(0.49999997F, level));
    }
  } else {
    const auto code = [&](int i) { return std::min<int16_t>(static_cast<int32_t>(values[i] * scale + 8.5F), 15); };
    for (int i = 0; i < 16; ++i) out[2 + i] = code(i) | code(i + 16) << 4;
  }
}

}  // namespace

void quantize(const TensorView& tensor, DType type, std::span<std::byte> out, int threads) {
  const TensorView result{type, tensor.rows, tensor.columns};
  PAGODA_CHECK((type == DType::kQ8_0 || type == DType::kQ4_0) && !is_quantized(tensor.type));
  PAGODA_CHECK(tensor.columns % kBlockValues == 0 && out.size() == result.size_bytes());
  cpu::ThreadPool pool(threads);
  visit_type(tensor.type, [&]<DType kType>() {
    if constexpr (!is_quantized(kType)) {
      pool.run(static_cast<int>(tensor.rows), [&](int row, int /*thread*/) {
        auto* block = reinterpret_cast<uint8_t*>(&out[row * result.row_bytes()]);
        const std::byte* values = tensor.row(row);
        for (int64_t first = 0; first < tensor.columns; first += kBlockValues, block += info(type).block_bytes) {
          write_block(read_values<kType>(tensor, values, first), type, block);
        }
      });
    }
  });
}

}  // namespace pagoda
