// The table of this folder's kernels, compiled once for each instruction set.
#include "kernels/cpu/vector/attention/segment.h"
#include "kernels/cpu/vector/attention/write.h"

namespace pagoda::cpu::PAGODA_ISA {

AttentionKernels attention_kernels() { return {store_token, load_query, attend_segment, merge, finish}; }

}  // namespace pagoda::cpu::PAGODA_ISA
