#include "kernels/cuda/runtime/cublas.h"

#include <dlfcn.h>

#include <string>

#include "base/error.h"

// One of the library's functions, with the type that its header gives it.
#define CUBLAS(name) reinterpret_cast<decltype(&(name))>(find(library_, #name))

namespace pagoda::cuda {
namespace {

constexpr size_t kMaxPlans = 4096;  // a plan is for one number of tokens

void* find(void* library, const char* name) {
  if (void* function = dlsym(library, name)) return function;
  throw Error("cuBLASLt lacks {}; install the version that goes with CUDA {}", name, CUBLAS_VER_MAJOR);
}

void check(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) throw Error("cuBLASLt failed with status {} while {}", int{status}, doing);
}

}  // namespace

std::unique_ptr<Cublas> Cublas::open() {
  const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  // The toolkit's installer does not put its libraries on the loader's path.
  for (const char* folder : {"", PAGODA_CUDA_LIBRARY_DIR "/", "/usr/local/cuda/lib64/"}) {
    if (void* library = dlopen((folder + name).c_str(), RTLD_NOW)) return std::make_unique<Cublas>(library);
  }
  return nullptr;
}

Cublas::Cublas(void* library) : library_(library), matmul_(CUBLAS(cublasLtMatmul)) {
  cublasLtHandle_t handle = nullptr;
  check(CUBLAS(cublasLtCreate)(&handle), "starting");
  handle_ = {handle, CUBLAS(cublasLtDestroy)};
}

void Cublas::multiply(const Gemm& gemm, void* workspace, cudaStream_t stream) {
  const Shape shape{gemm.bf16, gemm.columns, gemm.input_stride, gemm.out.count, gemm.out.width, gemm.out.stride};
  if (!plans_.contains(shape)) {
    if (plans_.size() == kMaxPlans) plans_.clear();
    plans_.emplace(shape, make_plan(gemm));
  }
  const Plan& plan = plans_.at(shape);
  const float alpha = 1, beta = gemm.write == Write::kAdd ? 1 : 0;
  check(matmul_(handle_.get(), plan.operation.get(), &alpha, gemm.weights, plan.weights.get(), gemm.inputs,
                plan.inputs.get(), &beta, gemm.out.data, plan.out.get(), gemm.out.data, plan.out.get(), &plan.algorithm,
                workspace, kWorkspaceBytes, stream),
        "multiplying");
}

// cuBLASLt stores column after column, so each of our rows is one of its columns.
Cublas::Plan Cublas::make_plan(const Gemm& gemm) const {
  const cudaDataType type = gemm.bf16 ? CUDA_R_16BF : CUDA_R_16F;
  Plan plan{.weights = make_layout(type, gemm.columns, gemm.out.width, gemm.columns),
            .inputs = make_layout(type, gemm.columns, gemm.out.count, gemm.input_stride),
            .out = make_layout(CUDA_R_32F, gemm.out.width, gemm.out.count, gemm.out.stride)};

  cublasLtMatmulDesc_t operation = nullptr;
  check(CUBLAS(cublasLtMatmulDescCreate)(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describing a product");
  plan.operation = {operation, CUBLAS(cublasLtMatmulDescDestroy)};
  const int32_t transpose = CUBLAS_OP_T;
  check(CUBLAS(cublasLtMatmulDescSetAttribute)(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, sizeof(transpose)),
        "describing a product");

  cublasLtMatmulPreference_t wishes = nullptr;
  check(CUBLAS(cublasLtMatmulPreferenceCreate)(&wishes), "describing a product");
  const Owned<cublasLtMatmulPreference_t> owner(wishes, CUBLAS(cublasLtMatmulPreferenceDestroy));
  const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(CUBLAS(cublasLtMatmulPreferenceSetAttribute)(wishes, attribute, &value, sizeof(value)),
          "describing a product");
  };
  wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
  // It would assume 256 bytes, but an output may start at any tile.
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t{64});
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t{64});

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check(CUBLAS(cublasLtMatmulAlgoGetHeuristic)(handle_.get(), operation, plan.weights.get(), plan.inputs.get(),
                                               plan.out.get(), plan.out.get(), wishes, 1, &best, &found),
        "choosing an algorithm");
  if (found == 0) {
    throw Error("cuBLASLt has no algorithm for {} × {} weights and {} tokens", gemm.out.width, gemm.columns,
                gemm.out.count);
  }
  plan.algorithm = best.algo;
  return plan;
}

Cublas::Owned<cublasLtMatrixLayout_t> Cublas::make_layout(cudaDataType type, int rows, int columns,
                                                          size_t stride) const {
  cublasLtMatrixLayout_t layout = nullptr;
  check(CUBLAS(cublasLtMatrixLayoutCreate)(&layout, type, rows, columns, static_cast<int64_t>(stride)),
        "describing a matrix");
  return {layout, CUBLAS(cublasLtMatrixLayoutDestroy)};
}

}  // namespace pagoda::cuda
