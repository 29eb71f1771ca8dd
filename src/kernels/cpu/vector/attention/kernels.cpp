// The table of this folder's kernels, compiled once for each instruction set.
#include "kernels/cpu/vector/attention/tiles.h"
#include "kernels/cpu/vector/rows.h"

namespace pagoda::cpu::PAGODA_ISA {

AttentionKernels attention_kernels() { return {normalize, rotate, store_token, attend_segment, merge, finish}; }

}  // namespace pagoda::cpu::PAGODA_ISA
