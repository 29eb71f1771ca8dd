#include "kernels/cuda/multiplier.h"

#include <algorithm>

#include "base/units.h"
#include "kernels/cuda/weight_layout.h"

namespace pagoda::cuda {
namespace {

constexpr int kBusyWarps = 16;  // on each multiprocessor, to keep the memory busy

// cuBLASLt gets a matrix in bands of rows, which bound the working memory.
constexpr int kMaxBandRows = 8192;
constexpr int kMaxBandValues = 64 << 20;

int band_rows(int rows, int columns) {
  const int most = std::clamp(kMaxBandValues / columns / kPairRows * kPairRows, kPairRows, kMaxBandRows);
  return round_up(ceil_div(rows, ceil_div(rows, most)), kPairRows);
}

std::span<const DeviceMatrix::Part> parts_of(const Linear& linear) {
  return static_cast<const DeviceMatrix&>(*linear.weights).parts();
}

// The same for some of its columns.
Epilogue columns_of(Epilogue epilogue, int first, int count) {
  epilogue.out.data += first;
  epilogue.out.width = std::min(count, epilogue.out.width - first);
  epilogue.first_output += first;
  return epilogue;
}

}  // namespace

int product_tokens(int tokens) { return *std::lower_bound(kProductTokens.begin(), kProductTokens.end() - 1, tokens); }

void Multiplier::make_room(const DeviceMatrix& matrix) {
  const size_t tokens = queue_.card().batch_tokens;
  for (const Part& part : matrix.parts()) {
    make_room_for_inputs(tokens, part.padded_columns);
    if (!queue_.card().has_cublas) continue;
    const size_t rows = band_rows(part.rows, part.padded_columns);
    sums_.reserve(queue_, 2 * tokens * rows);
    if (is_quantized(part.type)) expanded_.reserve(queue_, rows * part.padded_columns);
  }
}

void Multiplier::make_room_for_inputs(size_t rows, int columns) {
  inputs_.reserve(queue_, rows * round_up(columns, kWidestSlab));
  input_scales_.reserve(queue_, rows);
}

uint64_t Multiplier::working_bytes(int batch_tokens, int rows, int columns) {
  const uint64_t tokens = batch_tokens, band = std::min(round_up(rows, kPairRows), kMaxBandRows);
  const uint64_t expanded = std::min<uint64_t>(band * round_up(columns, kWidestSlab), kMaxBandValues);
  return input_bytes(tokens, columns) + expanded * sizeof(uint16_t) + 2 * tokens * band * sizeof(float);
}

uint64_t Multiplier::input_bytes(size_t rows, int columns) {
  return rows * (round_up(columns, kWidestSlab) * sizeof(uint16_t) + sizeof(float));
}

void Multiplier::project(Source& source, const Linear& linear, Rows out, Write write) {
  multiply(source, linear, nullptr, write == Write::kAdd ? Combine::kAdd : Combine::kReplace, {}, out);
}

void Multiplier::activate(Source& source, const Linear& gate, const Linear& up, Activation activation, Rows out) {
  if (!gate.weights) {
    multiply(source, up, nullptr, Combine::kActivate, activation, out);
  } else if (parts_of(gate).size() == 1 && parts_of(up).size() == 1 && parts_of(gate)[0].type == parts_of(up)[0].type) {
    multiply(source, gate, &up, Combine::kGate, activation, out);
  } else {
    multiply(source, gate, nullptr, Combine::kActivate, activation, out);
    multiply(source, up, nullptr, Combine::kMultiply, activation, out);
  }
}

void Multiplier::multiply(Source& source, const Linear& linear, const Linear* second, Combine combine,
                          Activation activation, Rows out) {
  const Inputs& first_inputs = prepare(source, parts_of(linear)[0]);
  const auto liftings =
      adapters_.lower(first_inputs, out.count, linear.updates.get(), second ? second->updates.get() : nullptr);
  const Epilogue whole{.out = out,
                       .combine = combine,
                       .activation = activation,
                       .scales = first_inputs.scales,
                       .first = {linear.bias.get(), liftings[0]},
                       .second = {second ? second->bias.get() : nullptr, liftings[1]}};
  const Part* second_part = second ? parts_of(*second).data() : nullptr;
  for (const Part& part : parts_of(linear)) {
    const Inputs& inputs = prepare(source, part);
    const Epilogue epilogue = columns_of(whole, part.first_row, part.rows);
    const bool are_many = out.count > (is_quantized(part.type) ? kFusedTokensQuantized : kFusedTokens16Bit);
    if (are_many && queue_.card().has_cublas && !source.routing.teams) {
      multiply_in_bands(inputs, part, second_part, epilogue);
    } else {
      multiply_fused(source, part, second_part, epilogue);
    }
  }
}

const Inputs& Multiplier::prepare(Source& source, const Part& part) {
  const bool bf16 = part.type == DType::kBF16;
  if (source.inputs && source.inputs->bf16 == bf16) return *source.inputs;
  const auto& kernel = queue_.kernels().prepare;
  const size_t tokens = source.rows.count;
  const int stride = round_up(source.rows.width, kWidestSlab);
  source.inputs = {inputs_.reserve(queue_, tokens * stride), stride, input_scales_.reserve(queue_, tokens), bf16};
  queue_.launch(kernel, grid_over_rows(source.rows, kernel), {source.rows, source.norm, *source.inputs});
  return *source.inputs;
}

// Without experts only the matrix's shape decides how its columns are split, so a token's sums do not depend on the
// batch.
void Multiplier::multiply_fused(const Source& source, const Part& part, const Part* second, const Epilogue& epilogue) {
  const bool routed = source.routing.teams != nullptr;
  const int pairs = ceil_div(part.rows, second ? kTileRows : kPairRows);
  const int64_t warps = int64_t{pairs} * (routed ? source.teams : 1);
  const int most_splits = std::min(kProductWarps, part.weights.slabs);
  int splits = 1;
  while (2 * splits <= most_splits && warps * splits < kBusyWarps * queue_.card().multiprocessors) splits *= 2;

  const int tokens = routed ? source.team_rows : product_tokens(epilogue.out.count);
  const auto size = std::ranges::find(kProductTokens, tokens) - kProductTokens.begin();
  const int blocks = ceil_div(pairs, kProductWarps / splits), tiles = round_up(part.rows, kPairRows) / kTileRows;
  queue_.launch(queue_.kernels().product[static_cast<size_t>(part.type)][size],
                routed ? Grid{blocks, source.teams} : Grid{ceil_div(epilogue.out.count, tokens), blocks},
                {part.weights, second ? second->weights : WeightView{}, tiles, source.routing, *source.inputs, pairs,
                 splits, epilogue});
}

void Multiplier::multiply_in_bands(const Inputs& in, const Part& part, const Part* second, const Epilogue& epilogue) {
  // BF16 inputs are not scaled, so cuBLASLt can often write the output itself.
  const bool adds = epilogue.combine == Combine::kAdd;
  if (in.bf16 && epilogue.first == Addends{} && (adds || epilogue.combine == Combine::kReplace)) {
    multiply_band(in, part, 0, epilogue.out, adds ? Write::kAdd : Write::kReplace);
    return;
  }
  const int tokens = epilogue.out.count, rows = band_rows(part.rows, part.padded_columns);
  const size_t band_sums = static_cast<size_t>(tokens) * rows;
  float* memory = sums_.reserve(queue_, 2 * band_sums);
  for (int first = 0; first < epilogue.out.width; first += rows) {
    const Epilogue band = columns_of(epilogue, first, rows);
    const Rows sums{memory, tokens, band.out.width, static_cast<size_t>(rows)};
    Rows second_sums;
    multiply_band(in, part, first, sums, Write::kReplace);
    if (second) {
      second_sums = {memory + band_sums, tokens, sums.width, sums.stride};
      multiply_band(in, *second, first, second_sums, Write::kReplace);
    }
    queue_.launch(queue_.kernels().finish, {ceil_div(sums.width, kFinishColumns), ceil_div(tokens, kFinishTokens)},
                  {sums, second_sums, band});
  }
}

// Whole tiles are multiplied, for aligned sizes: both the weights and the rows of `out` have room for them.
void Multiplier::multiply_band(const Inputs& in, const Part& part, int first_row, Rows out, Write write) {
  out.width = round_up(out.width, kTileRows);
  const size_t columns = part.padded_columns;
  const uint16_t* weights = nullptr;
  if (is_quantized(part.type)) {
    const auto& kernel = queue_.kernels().expand[static_cast<size_t>(part.type)];
    uint16_t* expanded = expanded_.reserve(queue_, out.width * columns);
    queue_.launch(kernel, {ceil_div(part.weights.slabs, kernel.threads / kWarp), out.width / kTileRows},
                  {part.weights, first_row / kTileRows, expanded});
    weights = expanded;
  } else {
    weights = reinterpret_cast<const uint16_t*>(part.weights.data) + first_row * columns;
  }
  queue_.multiply({weights, in.values, part.padded_columns, in.stride, in.bf16, out, write});
}

}  // namespace pagoda::cuda
