// Compares a whole model with the CPU, and times kernels and workloads against the ceilings that the card shows.
#pragma once

#include <array>
#include <string>

#include "cuda/shaped_model.h"

namespace pagoda::test {

struct MixtureShape {
  DType type;
  int experts, active, hidden, ffn;
};

struct SurveySizes {
  ModelShape compared;
  ModelShape timed;
  std::array<MixtureShape, 2> mixtures;
  int context;    // of the attention kernels, and the long prompts
  int sequences;  // of the attention kernels
  int crowd;      // users at once; a sixteenth of them is the small group
  int tokens;     // in each prompt and each answer
  int side;       // of the matrices that the ceilings are measured on
  int repeats;    // of a kernel in a step
  int runs;       // of that step
};

// Qwen3 0.6B, Llama 3.1 8B, and the experts of Qwen3 30B-A3B and of gpt-oss-20b.
inline constexpr SurveySizes kRealSurvey{{"qwen3", 28, 1024, 3072, 16, 8, 128, 151'936},
                                         {"llama", 32, 4096, 14'336, 32, 8, 128, 128'256},
                                         {{{DType::kQ4_K, 128, 8, 2048, 768}, {DType::kMXFP4, 32, 4, 2880, 2880}}},
                                         4096,
                                         64,
                                         256,
                                         200,
                                         8192,
                                         32,
                                         4};

// Only to keep this code running where there is no card.
inline constexpr ModelShape kTinyShape{"llama", 1, 256, 256, 4, 1, 64, 64};
inline constexpr SurveySizes kTinySurvey{
    kTinyShape, kTinyShape, {{{DType::kQ8_0, 4, 2, 64, 32}, {DType::kMXFP4, 3, 1, 32, 32}}}, 32, 2, 3, 2, 64, 1, 1};

struct Survey {
  std::string table;
  bool agrees_with_cpu = false;
};

Survey survey_card(const SurveySizes& sizes);

}  // namespace pagoda::test
