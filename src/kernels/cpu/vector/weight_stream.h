// Fetches memory ahead of its use: the rest of a stripe, then any other stretches, then the next stripe.
#pragma once

#include <limits>

#include "kernels/cpu/product_kernel.h"
#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

struct WeightStream {
  Lookahead ahead;
  uintptr_t end;  // of the stretch that `ahead` is in
  Upcoming upcoming;

  HWY_INLINE void fetch() {
    if (HWY_UNLIKELY(reinterpret_cast<uintptr_t>(ahead.next) >= end)) move_on();
    ahead.fetch();
  }

  HWY_INLINE void move_on() {
    if (upcoming.others.empty()) {
      ahead.next = reinterpret_cast<const char*>(upcoming.stripe);
      end = std::numeric_limits<uintptr_t>::max();
    } else {
      ahead.next = static_cast<const char*>(upcoming.others[0].start);
      end = reinterpret_cast<uintptr_t>(ahead.next) + upcoming.others[0].bytes;
      upcoming.others = upcoming.others.subspan(1);
    }
  }
};

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
