// The plain twin of every operation, in scalar code with 64-bit sums. Tests compare with it; it is no way to serve.
#pragma once

#include <memory>

#include "kernels/backend.h"

namespace pagoda {

std::unique_ptr<Backend> make_reference_backend();

}  // namespace pagoda
