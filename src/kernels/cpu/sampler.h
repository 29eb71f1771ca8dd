// Chooses a token from a row of logits, without sorting the vocabulary.
#pragma once

#include <span>
#include <vector>

#include "kernels/batch.h"
#include "kernels/cpu/vector_kernels.h"

namespace pagoda::cpu {

// Holds the working memory of one thread.
class Sampler {
 public:
  explicit Sampler(const VectorKernels& kernels) : kernels_(kernels) {}

  void sample(std::span<const float> logits, const Draw& draw, Sample& out);

 private:
  struct Candidate {
    float logit;
    TokenId token;
  };

  std::span<const float> adjust(std::span<const float> logits, const Draw& draw);
  TokenId choose(std::span<const float> logits, const Draw& draw);
  void keep_likeliest(std::span<const float> logits, int count);
  int draw_index(std::span<const float> logits, const Draw& draw);
  float nucleus_floor(float top_p) const;
  void report_logprobs(std::span<const float> logits, int count, Sample& out);

  const VectorKernels& kernels_;
  std::vector<float> adjusted_;
  std::vector<int> occurrences_;  // all zero between calls
  std::vector<Candidate> candidates_;
  std::vector<float> candidate_logits_;
  std::vector<float> weights_;  // proportional to the probabilities; the largest is 1
};

}  // namespace pagoda::cpu
