// A matrix repacked into stripes.
#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/thread_pool.h"

namespace pagoda::cpu {

struct Stripe {
  DType type;
  const std::byte* data;
  int first_row;
  int rows;  // that are real
};

class PackedMatrix final : public Matrix {
 public:
  // Consecutive rows of one type. The last stripe is filled up with zeros.
  struct Part {
    DType type;
    int first_row;
    int rows;
    int stripes;
    size_t stripe_bytes;
    Memory memory;

    std::byte* stripe(int index) const { return memory.get() + index * stripe_bytes; }
  };

  PackedMatrix(std::span<const TensorView> tensors, Arena& arena, ThreadPool& pool);

  int columns() const { return columns_; }
  std::span<const Part> parts() const { return parts_; }
  int stripes() const { return stripes_; }
  Stripe stripe(int index) const;

  void read_row(int row, float* out, Write write) const;

 private:
  int columns_;
  int stripes_ = 0;
  std::vector<Part> parts_;
};

}  // namespace pagoda::cpu
