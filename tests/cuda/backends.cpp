#include "support/backends.h"

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/device.h"

namespace pagoda::test {

// Whether the device is a card or the emulation is decided by the linker.
std::vector<TestedBackend> tested_backends() {
  return {{.name = "CUDA",
           .make = [](int threads) { return make_cuda_backend(cuda::open_device(), threads); },
           .logit_error = 0.1,
           .weight_error = 0.004,
           .batch_error = 0.004}};
}

}  // namespace pagoda::test
