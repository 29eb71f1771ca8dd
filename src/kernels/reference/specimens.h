// Seeded random weights of any type, activations to go with them, and a measure of error: all that it takes to compare
// a backend with the plain twin.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/backend.h"
#include "kernels/codec.h"

namespace pagoda {

inline std::vector<float> random_floats(size_t count, std::mt19937& random, float mean = 0, float spread = 1) {
  std::normal_distribution<float> normal(mean, spread);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// Sets the exponents of a block's steps, or of an unquantised value, so that its values are of the order of 0.01.
inline void tame_exponents(DType type, uint8_t* block) {
  using enum DType;
  uint8_t* last = block + info(type).block_bytes - 1;
  const auto set = [](uint8_t& high_byte, int exponent) { high_byte = (high_byte & 0x87) | exponent << 2; };
  if (type == kF32 || type == kBF16) {
    *last = (*last & 0x81) | 0x3C;
  } else if (type == kMXFP4) {
    block[0] = 119 + block[0] % 3;
  } else if (type == kF16) {
    set(*last, 8);
  } else if (type == kQ2_K || type == kQ3_K || type == kQ6_K) {
    set(*last, type == kQ6_K ? 0 : 2);
    if (type == kQ2_K) set(last[-2], 4);
  } else {
    set(block[1], info(type).block_values == 32 ? 4 : 0);
    if (type == kQ4_K || type == kQ5_K) set(block[3], 0);
    if (type == kQ4_1 || type == kQ5_1) set(block[3], 8);
  }
}

// Every code and scale is random. Only the exponents are held in range.
class RandomTensor {
 public:
  RandomTensor(DType type, int rows, int columns, std::mt19937& random) : view_{type, rows, columns} {
    words_.resize((view_.size_bytes() + 1) / 2);
    for (uint16_t& word : words_) word = random();
    auto* bytes = reinterpret_cast<uint8_t*>(words_.data());
    for (size_t at = 0; at < view_.size_bytes(); at += info(type).block_bytes) tame_exponents(type, bytes + at);
    view_.data = reinterpret_cast<const std::byte*>(bytes);
  }
  RandomTensor(RandomTensor&&) = default;

  const TensorView& view() const { return view_; }

 private:
  TensorView view_;
  std::vector<uint16_t> words_;
};

inline Buffer upload(Backend& backend, const std::vector<float>& values) {
  Buffer buffer = backend.allocate(values.size());
  backend.upload(values, buffer.get());
  return buffer;
}

// Rows on a backend, from and to plain vectors.
class DeviceRows {
 public:
  DeviceRows(Backend& backend, std::span<const float> values, int width)
      : backend_(backend), rows_{nullptr, static_cast<int>(values.size()) / width, width, (width + 15U) & ~15U} {
    buffer_ = backend.allocate(rows_.count * rows_.stride);
    rows_.data = buffer_.get();
    for (int row = 0; row < rows_.count; ++row) backend.upload(values.subspan(row * width, width), rows_[row]);
  }
  DeviceRows(Backend& backend, int count, int width) : DeviceRows(backend, std::vector<float>(count * width), width) {}

  operator Rows() const { return rows_; }

  std::vector<float> values() const {
    std::vector<float> values(rows_.count * rows_.width);
    for (int row = 0; row < rows_.count; ++row) {
      backend_.download(rows_[row], std::span(values).subspan(row * rows_.width, rows_.width));
    }
    return values;
  }

 private:
  Backend& backend_;
  Rows rows_;
  Buffer buffer_;
};

// The largest difference, as a share of the expected values' root mean square. NaN counts as infinite.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double largest = actual.size() == expected.size() ? 0 : INFINITY;
  double squares = 0;
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    largest = std::max<double>(largest, std::isnan(actual[i]) ? INFINITY : std::abs(actual[i] - expected[i]));
    squares += double{expected[i]} * expected[i];
  }
  return largest == 0 ? 0 : largest / std::sqrt(squares / static_cast<double>(expected.size()));
}

}  // namespace pagoda
