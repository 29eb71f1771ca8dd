#include "kernels/cuda/mixer.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "kernels/cuda/weight_layout.h"

namespace pagoda::cuda {
namespace {

using Shape = DeviceMixture::Shape;
using Role = Affine ExpertTensors::*;

constexpr int kChoosingWarps = 8;  // in a block that does not also sort

Rows rows_in(float* floats, int count, int width) { return {floats, count, width, round_up<size_t>(width, kTileRows)}; }

size_t floats_for(const Shape& shape, size_t tokens) {
  return tokens * std::max(shape.active * round_up(std::max(shape.hidden, shape.ffn), kTileRows),
                           round_up(shape.experts, kTileRows));
}

// However the choices fall.
int most_teams(const Shape& shape, int choices, int team_rows) {
  return std::min(choices, (choices + shape.experts * (team_rows - 1)) / team_rows);
}

Linear load_stack(std::span<const Affine> layers, Queue& queue, int threads) {
  if (!layers[0].weight) return {};
  std::vector<TensorView> weights;
  std::vector<float> biases;
  for (const Affine& layer : layers) {
    weights.push_back(layer.weight);
    if (!layer.bias) continue;
    std::ranges::copy(dequantize(layer.bias), std::back_inserter(biases));
    biases.resize(round_up<size_t>(biases.size(), kPairRows));
  }
  return {DeviceMatrix::stacked(weights, queue, threads), queue.upload(biases)};
}

// From the shapes alone.
uint64_t stack_bytes(const Affine& layer, size_t count) {
  const size_t biases = layer.bias.columns > 0 ? count * round_up(layer.weight.rows, kPairRows) : 0;
  return allocated_bytes(count * DeviceMatrix::packed_bytes(layer.weight)) + allocated_bytes(biases * sizeof(float));
}

Linear load_experts(const MixtureTensors& tensors, Role role, Queue& queue, int threads) {
  std::vector<Affine> layers;
  layers.reserve(tensors.experts.size());
  for (const ExpertTensors& expert : tensors.experts) layers.push_back(expert.*role);
  return load_stack(layers, queue, threads);
}

// A router is held in F16 whatever its type: BF16 inputs would be too coarse to choose by.
Affine as_floats(const Affine& router, const float* values) {
  return {{DType::kF32, router.weight.rows, router.weight.columns, reinterpret_cast<const std::byte*>(values)},
          router.bias};
}

Linear load_router(const Affine& router, Queue& queue) {
  const std::vector<float> values = dequantize(router.weight);
  const Affine floats = as_floats(router, values.data());
  return load_stack({&floats, 1}, queue, 1);
}

}  // namespace

Shape::Shape(const MixtureTensors& tensors)
    : experts(static_cast<int>(tensors.experts.size())),
      active(tensors.active),
      hidden(static_cast<int>(tensors.router.weight.columns)),
      ffn(static_cast<int>(tensors.experts.at(0).up.weight.rows)) {
  PAGODA_CHECK(0 < active && active <= experts);
  if (experts <= kMaxExperts && active <= kMaxActiveExperts) return;
  throw Error("the model has {} experts with {} active, and a GPU takes up to {} with {} active; use --device cpu",
              experts, active, kMaxExperts, kMaxActiveExperts);
}

DeviceMixture::DeviceMixture(const MixtureTensors& tensors, Queue& queue, int threads)
    : shape(tensors),
      renormalised(tensors.renormalised),
      activation(tensors.activation),
      router(load_router(tensors.router, queue)),
      gate(load_experts(tensors, &ExpertTensors::gate, queue, threads)),
      up(load_experts(tensors, &ExpertTensors::up, queue, threads)),
      down(load_experts(tensors, &ExpertTensors::down, queue, threads)) {}

uint64_t DeviceMixture::resident_bytes(const MixtureTensors& tensors) {
  const ExpertTensors& expert = tensors.experts.at(0);
  uint64_t bytes = stack_bytes(as_floats(tensors.router, nullptr), 1);
  for (const Affine& layer : {expert.gate, expert.up, expert.down}) bytes += stack_bytes(layer, tensors.experts.size());
  return bytes;
}

void Mixer::make_room(const DeviceMixture& mixture) {
  const int tokens = queue_.card().batch_tokens;
  reserve(mixture.shape, tokens);
  multiplier_.make_room(static_cast<const DeviceMatrix&>(*mixture.router.weights));
  multiplier_.make_room_for_inputs(static_cast<size_t>(tokens) * mixture.shape.active, mixture.shape.ffn);
}

uint64_t Mixer::working_bytes(const Shape& shape, int batch_tokens) {
  const size_t choices = static_cast<size_t>(batch_tokens) * shape.active;
  return floats_for(shape, batch_tokens) * sizeof(float) + choices * (sizeof(Choice) + sizeof(int) + sizeof(Team)) +
         Multiplier::input_bytes(choices, shape.ffn);
}

Mixer::Room Mixer::reserve(const Shape& shape, int tokens) {
  const size_t choices = static_cast<size_t>(tokens) * shape.active;
  return {floats_.reserve(queue_, floats_for(shape, tokens)), choices_.reserve(queue_, choices),
          tokens_.reserve(queue_, choices), teams_.reserve(queue_, choices)};
}

void Mixer::mix(Rows in, const Norm& norm, const DeviceMixture& mixture, Rows out) {
  const Shape& shape = mixture.shape;
  const Room room = reserve(shape, in.count);
  Source source{in, view_of(norm)};
  route(source, mixture, room);

  const Rows activated = rows_in(room.floats, in.count * shape.active, shape.ffn);
  multiplier_.activate(source, mixture.gate, mixture.up, mixture.activation, activated);

  // The product reads only the 16-bit copy of its inputs, so its results may take their place.
  const Rows results = rows_in(room.floats, activated.count, shape.hidden);
  Source sorted{.rows = activated, .routing = {room.teams}, .teams = source.teams, .team_rows = source.team_rows};
  multiplier_.project(sorted, mixture.down, results, Write::kReplace);
  queue_.launch(queue_.kernels().blend, {ceil_div(out.width, kBlendColumns), out.count},
                {results, room.choices, shape.active, out});
}

void Mixer::route(Source& source, const DeviceMixture& mixture, const Room& room) {
  const Shape& shape = mixture.shape;
  const int tokens = source.rows.count, choices = tokens * shape.active;
  const Rows logits = rows_in(room.floats, tokens, shape.experts);
  multiplier_.project(source, mixture.router, logits, Write::kReplace);

  // With room for twice the mean, most experts need one team.
  source.team_rows = product_tokens(std::min(tokens, 2 * choices / shape.experts));
  source.teams = most_teams(shape, choices, source.team_rows);
  source.routing = {room.teams, room.tokens};

  const auto& kernel = queue_.kernels().route;
  const auto launch = [&](Grid grid, bool chooses, bool sorts) {
    queue_.launch(kernel, grid,
                  {logits, shape.active, mixture.renormalised, chooses, sorts, room.choices, room.tokens, room.teams,
                   source.teams, source.team_rows});
  };
  const int threads = std::max(tokens * kWarp, round_up(shape.experts, kWarp));
  const bool at_once = threads <= kernel.threads;
  if (!at_once) launch({ceil_div(tokens, kChoosingWarps), 1, kChoosingWarps * kWarp}, true, false);
  launch({1, 1, std::min(threads, kernel.threads)}, at_once, true);
}

}  // namespace pagoda::cuda
