// What all backends have in common whose memory is the host's.
#pragma once

#include <algorithm>

#include "kernels/backend.h"

namespace pagoda {

class HostBackend : public Backend {
 public:
  static constexpr int kBatchTokens = 512;

  int max_batch_tokens() const final { return kBatchTokens; }
  Vram* vram() final { return nullptr; }

  // An operation is done when it returns.
  bool runs_ahead() const final { return false; }
  void submit() final {}
  void wait() final {}

  void upload(std::span<const float> from, float* to) final { std::ranges::copy(from, to); }
  void download(const float* from, std::span<float> to) final { std::copy_n(from, to.size(), to.data()); }

  void select(Rows in, std::span<const int> indices, Rows out) final {
    for (int row = 0; row < out.count; ++row) std::copy_n(in[indices[row]], in.width, out[row]);
  }
};

}  // namespace pagoda
