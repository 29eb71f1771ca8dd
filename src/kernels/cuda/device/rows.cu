// The kernels that work on activations alone.
#include "kernels/cuda/device/epilogue.cuh"

namespace pagoda::cuda {
namespace {

// A block normalises a token's row and rounds it to 16 bits. Real activations overflow F16, so an F16 row is first
// scaled by a power of two, which the product's epilogue undoes.
struct Prepare {
  using Arguments = PrepareArguments;
  static constexpr int kThreads = 1024, kBlocks = 1, kSharedBytes = kCollectiveBytes;

  static DEVICE Floats four_of(const float* values, int column, float otherwise) {
    return values ? load<Floats>(values + column) : Floats{{otherwise, otherwise, otherwise, otherwise}};
  }

  static DEVICE float mean_of(const float* row, int width) {
    float sum = 0;
    for (int column = 4 * thread_index(); column < width; column += 4 * thread_count()) {
      const auto x = load<Floats>(row + column);
      sum += (x[0] + x[1]) + (x[2] + x[3]);
    }
    return across_block<Sum>(sum) / width;
  }

  // The power of two that brings `peak` to between 2^14 and 2^15.
  static DEVICE float headroom(float peak) { return float_of((268 - most(bits_of(peak) >> 23 & 255, 32U)) << 23); }

  static DEVICE void run(const Arguments& a) {
    const float* row = a.in[block_x()];
    const int width = a.in.width;
    const float* scales = a.norm.scales;
    const float* bias = scales ? a.norm.bias : nullptr;
    const float mean = scales && a.norm.kind == NormKind::kLayer ? mean_of(row, width) : 0;

    float squares = 0, peak = 0, bias_peak = 0;
    for (int column = 4 * thread_index(); column < width && (scales || !a.bf16); column += 4 * thread_count()) {
      const Floats x = load<Floats>(row + column), scale = four_of(scales, column, 1), shift = four_of(bias, column, 0);
      UNROLLED_FOR (i, 4) {
        squares += (x[i] - mean) * (x[i] - mean);
        peak = fmaxf(peak, fabsf((x[i] - mean) * scale[i]));
        bias_peak = fmaxf(bias_peak, fabsf(shift[i]));
      }
    }
    const float gain = scales ? 1 / sqrtf(across_block<Sum>(squares) / width + a.norm.epsilon) : 1;
    const float lift = a.bf16 ? 1 : headroom(across_block<Max>(peak * gain + bias_peak));
    if (thread_index() == 0) a.out.scales[block_x()] = 1 / lift;

    uint16_t* out = a.out.values + static_cast<size_t>(block_x()) * a.out.stride;
    for (int column = 4 * thread_index(); column < a.out.stride; column += 4 * thread_count()) {
      Floats y{};
      if (column < width) {
        const Floats x = load<Floats>(row + column), scale = four_of(scales, column, 1);
        const Floats shift = four_of(bias, column, 0);
        UNROLLED_FOR (i, 4) y[i] = ((x[i] - mean) * scale[i] * gain + shift[i]) * lift;
      }
      Pack<Pair, 2> pairs;
      UNROLLED_FOR (i, 2) pairs[i] = a.bf16 ? bf16_pair(y[2 * i], y[2 * i + 1]) : f16_pair(y[2 * i], y[2 * i + 1]);
      store(out + column, pairs);
    }
  }
};

// The epilogue for sums that cuBLASLt made.
struct Finish {
  using Arguments = FinishArguments;
  static constexpr int kThreads = kFinishColumns / 4, kBlocks = 4, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    const int token = block_y(), first = block_x() * kFinishColumns + 4 * thread_index();
    const int width = a.epilogue.out.width;
    if (first >= width) return;
    Floats values = load<Floats>(a.sums[token] + first);
    const Floats second = a.second_sums.data ? load<Floats>(a.second_sums[token] + first) : Floats{};
    UNROLLED_FOR (i, 4) {
      if (first + i < width) values[i] = output_of(a.epilogue, token, first + i, values[i], second[i]);
    }
    store(a.epilogue.out[token] + first, values);
  }
};

struct Select {
  using Arguments = SelectArguments;
  static constexpr int kThreads = 256, kBlocks = 4, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    const float* from = a.in[a.indices[block_x()]];
    for (int column = 4 * thread_index(); column < a.in.width; column += 4 * kThreads) {
      store(a.out[block_x()] + column, load<Floats>(from + column));
    }
  }
};

}  // namespace

void add_row_kernels(Kernels& kernels) {
  kernels.prepare = kernel_of<Prepare>();
  kernels.finish = kernel_of<Finish>();
  kernels.select = kernel_of<Select>();
}

}  // namespace pagoda::cuda
