// Fetches a stripe's weights ahead of their use, and then the next stripe's, wherever that lies.
#pragma once

#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

struct WeightStream {
  Lookahead ahead;
  const char* end;  // of this stripe, or null once it has been left
  const char* next_stripe;

  HWY_INLINE void fetch() {
    if (HWY_UNLIKELY(end && ahead.next >= end)) {
      ahead.next = next_stripe;
      end = nullptr;
    }
    ahead.fetch();
  }
};

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
