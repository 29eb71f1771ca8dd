// The choice between the CPU and a GPU.
#pragma once

#include <memory>
#include <string>

#include "cli/serve.h"
#include "kernels/backend.h"

namespace pagoda {

struct ChosenBackend {
  std::unique_ptr<Backend> backend;
  std::string gpu_obstacle;  // why a card that seems to be there is not used
};

ChosenBackend choose_backend(const ServeOptions& options);

}  // namespace pagoda
