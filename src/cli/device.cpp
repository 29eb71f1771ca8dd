#include "cli/device.h"

#include "base/error.h"
#include "base/machine.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"

namespace pagoda {

ChosenBackend choose_backend(const ServeOptions& options) {
  const int threads = options.threads.value_or(available_cores());
  if (options.device == DeviceChoice::kCpu) return {make_cpu_backend(threads)};
  try {
    return {open_cuda_backend(threads)};
  } catch (const Error& error) {
    if (options.device == DeviceChoice::kCuda) throw Error("--device cuda needs a usable GPU: {}", error.what());
    return {make_cpu_backend(threads), has_nvidia_driver() ? error.what() : ""};
  }
}

}  // namespace pagoda
