// The backend for NVIDIA cards, from Ampere on.
#pragma once

#include <memory>

#include "kernels/backend.h"

namespace pagoda {
namespace cuda {
class Device;
}

// `threads` repack the weights.
std::unique_ptr<Backend> make_cuda_backend(std::unique_ptr<cuda::Device> device, int threads);

// The backend on the machine's card, once it has passed the self-check. Throws an Error that says why there is none.
std::unique_ptr<Backend> open_cuda_backend(int threads);

// Whether NVIDIA's driver is loaded, and so a card is likely meant to be used.
bool has_nvidia_driver();

}  // namespace pagoda
