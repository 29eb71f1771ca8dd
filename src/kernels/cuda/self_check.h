// A short trial of the kernels, cuBLASLt and graphs against the plain twin, before a card is trusted with anyone's
// text.
#pragma once

#include "kernels/backend.h"

namespace pagoda::cuda {

// Throws an Error that names the first operation that differs.
void self_check(Backend& backend);

}  // namespace pagoda::cuda
