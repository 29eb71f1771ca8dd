// Compares a whole model with the CPU, and times kernels and workloads against the ceilings that the card shows.
#pragma once

#include <string>

#include "cuda/shaped_model.h"

namespace pagoda::test {

struct SurveySizes {
  ModelShape compared;
  ModelShape timed;
  int context;    // of the attention kernels, and the long prompts
  int sequences;  // of the attention kernels
  int crowd;      // users at once; a sixteenth of them is the small group
  int tokens;     // in each prompt and each answer
  int side;       // of the matrices that the ceilings are measured on
  int repeats;
};

// Qwen3 0.6B and Llama 3.1 8B.
inline constexpr SurveySizes kRealSurvey{{"qwen3", 28, 1024, 3072, 16, 8, 128, 151'936},
                                         {"llama", 32, 4096, 14'336, 32, 8, 128, 128'256},
                                         4096,
                                         64,
                                         256,
                                         200,
                                         8192,
                                         32};

// Only to keep this code running where there is no card.
inline constexpr ModelShape kTinyShape{"llama", 1, 256, 256, 4, 1, 64, 64};
inline constexpr SurveySizes kTinySurvey{kTinyShape, kTinyShape, 32, 2, 3, 2, 64, 1};

struct Survey {
  std::string table;
  bool agrees_with_cpu = false;
};

Survey survey_card(const SurveySizes& sizes);

}  // namespace pagoda::test
