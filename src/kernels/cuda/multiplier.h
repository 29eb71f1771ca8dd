// Matrix products: by the fused kernel for a few tokens, and by cuBLASLt for many.
#pragma once

#include <optional>

#include "kernels/cuda/device_matrix.h"

namespace pagoda::cuda {

// The most tokens for the fused kernel. Past them, cuBLASLt is worth a launch more, or expanding the weights for it.
inline constexpr int kFusedTokens16Bit = 16;
inline constexpr int kFusedTokensQuantized = 128;

class Multiplier {
 public:
  explicit Multiplier(Queue& queue) : queue_(queue) {}

  // Takes now the working memory that the largest batch will need for this matrix.
  void make_room(const DeviceMatrix& matrix);

  // The most that `make_room` takes in all, for matrices of up to these sides.
  static uint64_t working_bytes(int batch_tokens, int rows, int columns);

  void project(Rows in, const Norm& norm, const Linear& linear, Rows out, Write write);
  void activate(Rows in, const Norm& norm, const Linear& gate, const Linear& up, Activation activation, Rows out);

 private:
  using Part = DeviceMatrix::Part;

  // An operation's input, and its 16-bit form once that is made.
  struct Source {
    Rows rows;
    NormView norm;
    std::optional<bool> bf16;
    Inputs inputs{};
  };

  void multiply(Source& source, const Linear& linear, const Linear* second, Combine combine, Activation activation,
                Rows out);
  void prepare(Source& source, bool bf16);
  void multiply_fused(const Inputs& in, const Part& part, const Part* second, const Epilogue& epilogue);
  void multiply_in_bands(const Inputs& in, const Part& part, const Part* second, const Epilogue& epilogue);
  void multiply_band(const Inputs& in, const Part& part, int first_row, Rows out, Write write);

  Queue& queue_;
  Scratch<uint16_t> inputs_;
  Scratch<float> input_scales_;
  Scratch<uint16_t> expanded_;
  Scratch<float> sums_;
};

}  // namespace pagoda::cuda
