// PEFT's LoRA adapters, as updates to a checkpoint's matrices.
#pragma once

#include <filesystem>
#include <vector>

#include "model/checkpoint.h"

namespace pagoda {

struct AddedAdapter {
  int index = 0;                             // for the chunks that use it; they count from 0
  std::vector<std::filesystem::path> files;  // that decide what it computes
};

// `path` is PEFT's folder, or one of the two files in it. The checkpoint keeps them open. Throws an Error for an
// adapter that does not fit the model, or that uses a feature which we lack.
AddedAdapter add_adapter(Checkpoint& checkpoint, const std::filesystem::path& path);

}  // namespace pagoda
