// The header of a GGUF file, and the names of a split one's parts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/folder.h"
#include "formats/gguf_metadata.h"
#include "formats/tensor_index.h"

namespace pagoda {

// Returns the file's metadata and adds its tensors to `index`. Both point into the file. Asks the file for no byte
// beyond the header.
GgufMetadata read_gguf(WeightsFile& file, TensorIndex& index);

// All the parts, in order, if `name` ends like "-00002-of-00003.gguf"; otherwise just `name`.
std::vector<std::string> gguf_parts(std::string_view name);

}  // namespace pagoda
