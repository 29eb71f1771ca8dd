// Takes the place of this folder's other files in a build without the CUDA toolkit.
#include "base/error.h"
#include "kernels/cuda/device.h"

namespace pagoda::cuda {

std::unique_ptr<Device> open_device() {
  throw Error("this build has no CUDA kernels; install the CUDA Toolkit and build again");
}

}  // namespace pagoda::cuda
