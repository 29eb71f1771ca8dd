// Taking each tensor that a model's architecture calls for.
#pragma once

#include "formats/tensor_index.h"
#include "model/checkpoint.h"

namespace pagoda {

struct StoredCheckpoint {
  Checkpoint checkpoint;
  bool may_tie = false;  // its output, if it has one, may be a copy of the embedding
};

// Also checks that no tensor is left over.
StoredCheckpoint take_stored_tensors(const ModelFiles& files, bool needs_output);

// What the weights that go with a config.json would be, without their values.
struct ImpliedCheckpoint {
  Checkpoint checkpoint;
  TensorHeaders headers;
};

ImpliedCheckpoint imply_tensors(const ModelFiles& files);

}  // namespace pagoda
