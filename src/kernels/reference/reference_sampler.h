// Sampling by the book: a full sort and a full softmax.
#pragma once

#include <span>

#include "kernels/batch.h"

namespace pagoda {

Sample reference_sample(std::span<const float> logits, const Draw& draw);

}  // namespace pagoda
