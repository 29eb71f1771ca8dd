#include "model/packed_experts.h"

#include <algorithm>
#include <cstring>

namespace pagoda {
namespace {

constexpr int kCodeBytes = 16;  // of an MXFP4 block
constexpr int64_t kTileRows = 32;

// The outputs of one expert's matrix that go into one of ours: `first`, `first + step`, and so on.
struct Selection {
  int64_t expert;
  int first;
  int step;
};

// In GGUF's block the exponent comes first, and byte j holds values j and j + 16.
void gather_mxfp4(const PackedStack& stack, Selection from, const TensorView& shape, std::byte* __restrict out) {
  const int64_t blocks = shape.columns / info(DType::kMXFP4).block_values;
  for (int64_t row = 0; row < shape.rows; ++row) {
    const int64_t start = ((from.expert * shape.rows + row) * from.step + from.first) * blocks;
    for (int64_t block = start; block < start + blocks; ++block, out += 1 + kCodeBytes) {
      const std::byte* codes = stack.values + block * kCodeBytes;
      out[0] = stack.exponents[block];
      for (int i = 0; i < kCodeBytes / 2; ++i) {
        const std::byte early = codes[i], late = codes[i + kCodeBytes / 2];
        out[1 + 2 * i] = (early & std::byte{15}) | late << 4;
        out[2 + 2 * i] = early >> 4 | (late & std::byte{240});
      }
    }
  }
}

// Transposes a few rows at a time, so that each cache line is read and written once.
template <size_t kBytes>
void gather_floats(const std::byte* values, Selection from, int64_t rows, int64_t columns, std::byte* out) {
  for (int64_t tile = 0; tile < rows; tile += kTileRows) {
    for (int64_t column = 0; column < columns; ++column) {
      const std::byte* line = values + ((from.expert * columns + column) * rows * from.step + from.first) * kBytes;
      for (int64_t row = tile; row < std::min(tile + kTileRows, rows); ++row) {
        std::memcpy(out + (row * columns + column) * kBytes, line + row * from.step * kBytes, kBytes);
      }
    }
  }
}

auto float_gatherer(DType type) { return type == DType::kF32 ? gather_floats<4> : gather_floats<2>; }

std::vector<std::byte> gather(const PackedStack& stack, Selection from, Affine& to) {
  std::vector<std::byte> bytes(to.weight.size_bytes() + to.bias.size_bytes());
  std::byte* bias = bytes.data() + to.weight.size_bytes();
  if (stack.exponents) {
    gather_mxfp4(stack, from, to.weight, bytes.data());
  } else {
    float_gatherer(to.weight.type)(stack.values, from, to.weight.rows, to.weight.columns, bytes.data());
  }
  float_gatherer(to.bias.type)(stack.biases, from, to.weight.rows, 1, bias);
  to.weight.data = bytes.data();
  to.bias.data = bias;
  return bytes;
}

}  // namespace

std::vector<std::vector<std::byte>> unpack(const PackedExperts& packed, std::span<ExpertTensors> experts) {
  std::vector<std::vector<std::byte>> storage;
  for (int64_t expert = 0; expert < std::ssize(experts); ++expert) {
    storage.push_back(gather(packed.gate_up, {expert, 0, 2}, experts[expert].gate));
    storage.push_back(gather(packed.gate_up, {expert, 1, 2}, experts[expert].up));
    storage.push_back(gather(packed.down, {expert, 0, 1}, experts[expert].down));
  }
  return storage;
}

}  // namespace pagoda
