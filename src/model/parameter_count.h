// A model's parameters by part, counted from the names and shapes of its tensors.
#pragma once

#include <cstdint>

#include "formats/tensor_index.h"

namespace pagoda {

struct ParameterCount {
  uint64_t embedding = 0;  // of tokens
  uint64_t positions = 0;
  uint64_t output = 0;  // 0 if it is tied
  uint64_t attention = 0;
  uint64_t feed_forward = 0;
  uint64_t norms = 0;
  uint64_t other = 0;  // such as an image encoder

  uint64_t experts = 0;  // the share of `feed_forward` that a router chooses from
  uint64_t bytes = 0;    // that hold all these

  uint64_t of_text_model() const { return embedding + positions + output + attention + feed_forward + norms; }
  uint64_t total() const { return of_text_model() + other; }

  // Those that a token is multiplied with. An embedding that is not also the output is only looked up.
  uint64_t active(int all_experts, int active_experts) const;
};

// If `ties_output`, a stored output matrix is the embedding or a copy of it.
ParameterCount count_parameters(const TensorHeaders& tensors, bool ties_output);

}  // namespace pagoda
