// The header of a GGUF file.
#pragma once

#include "formats/gguf_metadata.h"
#include "formats/mapped_file.h"
#include "formats/tensor_index.h"

namespace pagoda {

// Returns the file's metadata and adds its tensors to `index`. Both point into the file.
GgufMetadata read_gguf(const MappedFile& file, TensorIndex& index);

}  // namespace pagoda
