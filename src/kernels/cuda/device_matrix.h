// A matrix in VRAM, repacked from a model file's tensors.
#pragma once

#include <span>
#include <vector>

#include "kernels/cuda/queue.h"

namespace pagoda::cuda {

class DeviceMatrix final : public Matrix {
 public:
  // A run of rows of one type.
  struct Part {
    DType type;
    int first_row;
    int rows;
    int padded_columns;
    WeightView weights;
    Memory<std::byte> memory;
  };

  // One matrix from the rows of all `tensors`.
  static std::unique_ptr<DeviceMatrix> joined(std::span<const TensorView> tensors, Queue& queue, int threads);

  // Matrices of one shape and type, each padded to whole pairs of tiles. Its one part describes the first.
  static std::unique_ptr<DeviceMatrix> stacked(std::span<const TensorView> tensors, Queue& queue, int threads);

  std::span<const Part> parts() const { return parts_; }

  static size_t packed_bytes(const TensorView& tensor);

 private:
  std::vector<Part> parts_;
};

}  // namespace pagoda::cuda
