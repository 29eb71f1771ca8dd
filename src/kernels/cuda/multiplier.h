// Matrix products: by the fused kernel for a few tokens and for experts, and by cuBLASLt for many tokens.
#pragma once

#include <optional>

#include "kernels/cuda/adapters.h"
#include "kernels/cuda/device_matrix.h"

namespace pagoda::cuda {

// The most tokens for the fused kernel. Past them, cuBLASLt is worth a launch more, or expanding the weights for it.
inline constexpr int kFusedTokens16Bit = 16;
inline constexpr int kFusedTokensQuantized = 128;

// The smallest of kProductTokens that holds so many, or else the largest.
int product_tokens(int tokens);

// An operation's input, and its 16-bit form once that is made. That lasts until another source is used.
struct Source {
  Rows rows;
  NormView norm;
  std::optional<Inputs> inputs;

  // For a stack of experts.
  Routing routing;
  int teams = 0;
  int team_rows = 0;  // one of kProductTokens
};

class Multiplier {
 public:
  explicit Multiplier(Queue& queue) : queue_(queue), adapters_(queue) {}

  // These take now the working memory that the largest batch will need.
  void make_room(const DeviceMatrix& matrix);
  void make_room_for_inputs(size_t rows, int columns);

  // The most that they take in all, for matrices and inputs of up to these sides.
  static uint64_t working_bytes(int batch_tokens, int rows, int columns);
  static uint64_t input_bytes(size_t rows, int columns);

  void use_adapters(std::span<const int> adapters) { adapters_.use(adapters); }
  void project(Source& source, const Linear& linear, Rows out, Write write);
  void activate(Source& source, const Linear& gate, const Linear& up, Activation activation, Rows out);

 private:
  using Part = DeviceMatrix::Part;

  void multiply(Source& source, const Linear& linear, const Linear* second, Combine combine, Activation activation,
                Rows out);
  const Inputs& prepare(Source& source, const Part& part);
  void multiply_fused(const Source& source, const Part& part, const Part* second, const Epilogue& epilogue);
  void multiply_in_bands(const Inputs& in, const Part& part, const Part* second, const Epilogue& epilogue);
  void multiply_band(const Inputs& in, const Part& part, int first_row, Rows out, Write write);

  Queue& queue_;
  Adapters adapters_;
  Scratch<uint16_t> inputs_;
  Scratch<float> input_scales_;
  Scratch<uint16_t> expanded_;
  Scratch<float> sums_;
};

}  // namespace pagoda::cuda
