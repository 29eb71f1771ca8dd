// cuBLASLt, loaded at run time so that the program starts without it.
#pragma once

#include <cublasLt.h>

#include <map>
#include <memory>
#include <tuple>

#include "kernels/cuda/device.h"

namespace pagoda::cuda {

class Cublas {
 public:
  static constexpr size_t kWorkspaceBytes = 32 << 20;

  // Null if the library is not installed.
  static std::unique_ptr<Cublas> open();

  explicit Cublas(void* library);

  void multiply(const Gemm& gemm, void* workspace, cudaStream_t stream);

 private:
  template <class Handle>
  using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> weights, inputs, out;
    cublasLtMatmulAlgo_t algorithm;
  };
  using Shape = std::tuple<bool, int, int, int, int, size_t>;

  Plan make_plan(const Gemm& gemm) const;
  Owned<cublasLtMatrixLayout_t> make_layout(cudaDataType type, int rows, int columns, size_t stride) const;

  void* library_;  // never closed
  decltype(&cublasLtMatmul) matmul_;
  Owned<cublasLtHandle_t> handle_;
  std::map<Shape, Plan> plans_;
};

}  // namespace pagoda::cuda
