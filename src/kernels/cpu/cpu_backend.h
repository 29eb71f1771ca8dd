// The backend that runs on this machine's cores, with the best instruction set that they have.
#pragma once

#include <memory>

#include "kernels/backend.h"

namespace pagoda {

std::unique_ptr<Backend> make_cpu_backend(int threads);

}  // namespace pagoda
