// How a model that was made for embeddings wants its hidden states pooled.
#pragma once

#include <optional>

#include "base/sampling.h"

namespace pagoda {

class ModelFiles;

// From sentence-transformers' files in a folder, or from a GGUF file's `pooling_type`. None if the model names none.
// Throws an Error for a way of pooling, or a step after it, that we lack.
std::optional<Pooling> read_pooling(const ModelFiles& files);

}  // namespace pagoda
