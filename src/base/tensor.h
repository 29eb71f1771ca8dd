// A tensor as a model file stores it: what `formats` finds and `kernels` repacks.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace pagoda {

enum class DType : uint8_t {
  kF32,
  kF16,
  kBF16,
  kQ8_0,
  kQ4_0,
  kQ5_0,
  kQ4_K,
  kQ5_K,
  kQ6_K,
  kQ4_1,
  kQ5_1,
  kQ2_K,
  kQ3_K,
  kIQ4_NL,
  kIQ4_XS,
  kMXFP4,
};

struct DTypeInfo {
  DType type;
  std::string_view name;
  int block_values;
  int block_bytes;
};

inline constexpr std::array<DTypeInfo, 16> kDTypes{{
    {DType::kF32, "F32", 1, 4},
    {DType::kF16, "F16", 1, 2},
    {DType::kBF16, "BF16", 1, 2},
    {DType::kQ8_0, "Q8_0", 32, 34},
    {DType::kQ4_0, "Q4_0", 32, 18},
    {DType::kQ5_0, "Q5_0", 32, 22},
    {DType::kQ4_K, "Q4_K", 256, 144},
    {DType::kQ5_K, "Q5_K", 256, 176},
    {DType::kQ6_K, "Q6_K", 256, 210},
    {DType::kQ4_1, "Q4_1", 32, 20},
    {DType::kQ5_1, "Q5_1", 32, 24},
    {DType::kQ2_K, "Q2_K", 256, 84},
    {DType::kQ3_K, "Q3_K", 256, 110},
    {DType::kIQ4_NL, "IQ4_NL", 32, 18},
    {DType::kIQ4_XS, "IQ4_XS", 256, 136},
    {DType::kMXFP4, "MXFP4", 32, 17},
}};

constexpr const DTypeInfo& info(DType type) { return kDTypes[static_cast<size_t>(type)]; }

// Values that someone else owns, row after row. A vector is one row; with more than two dimensions, all but the last
// count as rows. `columns` is a multiple of the type's block. `data` need not be aligned.
struct TensorView {
  DType type = DType::kF32;
  int64_t rows = 0;
  int64_t columns = 0;
  const std::byte* data = nullptr;
  size_t transposed_stride = 0;  // if the values lie column after column, the bytes from one column to the next

  explicit operator bool() const { return data != nullptr; }
  constexpr size_t row_bytes() const { return columns / info(type).block_values * info(type).block_bytes; }
  size_t size_bytes() const { return rows * row_bytes(); }

  const std::byte* row(int64_t index) const {
    return data + index * (transposed_stride ? info(type).block_bytes : row_bytes());
  }
  TensorView slice(int64_t first_row, int64_t count) const {
    return {type, count, columns, row(first_row), transposed_stride};
  }
  TensorView transposed() const { return {type, columns, rows, data, row_bytes()}; }  // of unquantised values only
};

}  // namespace pagoda
