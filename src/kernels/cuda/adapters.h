// Adapters' low-rank updates in VRAM, and which token takes which.
#pragma once

#include <array>
#include <optional>

#include "kernels/cuda/device_matrix.h"

namespace pagoda::cuda {

class DeviceUpdates final : public Updates {
 public:
  DeviceUpdates(std::span<const LowRank> updates, Queue& queue);

  static uint64_t resident_bytes(std::span<const LowRank> updates);

  Lowering lowering() const { return {down_->parts()[0].weights, ranges_.get(), adapters_, most_tiles_}; }
  Lifting lifting(const int* token_adapters, const float* lowered, int stride) const {
    return {lifts_.get(), up_.get(), output_tiles_, adapters_, token_adapters, lowered, stride};
  }

 private:
  int adapters_ = 0;
  int most_tiles_ = 0;
  int output_tiles_ = 0;
  std::unique_ptr<DeviceMatrix> down_;
  Memory<TileRange> ranges_;
  Memory<uint16_t> up_;
  Memory<Lift> lifts_;
};

class Adapters {
 public:
  explicit Adapters(Queue& queue) : queue_(queue) {}

  void use(std::span<const int> token_adapters);

  // Lowers the tokens for one or two matrices, and says how their epilogues lift them. That holds until the next call.
  std::array<Lifting, 2> lower(const Inputs& in, int tokens, const Updates* first, const Updates* second);

 private:
  struct Staged {
    uint64_t step;
    const int* token_adapters;
    const Team* teams;
  };

  Queue& queue_;
  std::vector<int> token_adapters_;
  std::vector<Team> teams_;
  std::optional<Staged> staged_;
  Scratch<float> lowered_;
};

}  // namespace pagoda::cuda
