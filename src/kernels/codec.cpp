#include "kernels/codec.h"

namespace pagoda {

std::vector<float> dequantize(const TensorView& tensor) {
  std::vector<float> values(tensor.rows * tensor.columns);
  visit_type(tensor.type, [&]<DType kType>() {
    constexpr int kBlock = info(kType).block_values;
    for (int64_t row = 0; row < tensor.rows; ++row) {
      float* out = &values[row * tensor.columns];
      for (int64_t block = 0; block < tensor.columns / kBlock; ++block) {
        if constexpr (is_quantized(kType)) {
          read_block<kType>(tensor.row(row), block).to_floats(out + block * kBlock);
        } else {
          out[block] = to_float<kType>(read_value<kType>(tensor, tensor.row(row), block));
        }
      }
    }
  });
  return values;
}

}  // namespace pagoda
