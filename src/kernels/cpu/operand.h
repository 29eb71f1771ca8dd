// The rows that a product multiplies, in each of the forms that its types of weights read.
#pragma once

#include <array>
#include <vector>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/packed_matrix.h"
#include "kernels/cpu/product_kernel.h"

namespace pagoda::cpu {

class Operand {
 public:
  explicit Operand(const ProductKernels& kernels) : kernels_(kernels) {}

  // Makes room for `slots` rows, for the types of these matrices. The second may be null.
  void prepare(int slots, const PackedMatrix& first, const PackedMatrix* second = nullptr);
  void put(int slot, const float* row) const;

  size_t token_bytes() const { return token_bytes_; }  // in the largest form

  // Multiplies a stripe by the rows from `first_slot` on, which is a multiple of kTileMultiple.
  void multiply(const Stripe& stripe, const Upcoming& upcoming, int first_slot, const Output& output) const;

 private:
  struct Form {
    const ProductKernel* kernel;
    size_t token_bytes;
    std::byte* data;
  };

  const ProductKernels& kernels_;
  int columns_ = 0;
  size_t token_bytes_ = 0;
  std::vector<Form> forms_;
  std::array<Scratch, kDTypes.size()> scratch_;  // by form
};

}  // namespace pagoda::cpu
