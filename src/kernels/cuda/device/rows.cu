// The kernels that work on activations alone.
#include "kernels/cuda/device/epilogue.cuh"

namespace pagoda::cuda {
namespace {

// A token's row after its norm. A block makes it together.
class Normalized {
 public:
  // The row is read here only if it has a norm, or if its peak is wanted.
  DEVICE Normalized(const float* row, int width, const NormView& norm, bool wants_peak)
      : row_(row), scales_(norm.scales), bias_(norm.scales ? norm.bias : nullptr) {
    if (scales_ && norm.kind == NormKind::kLayer) mean_ = mean_of(row, width);
    float squares = 0, peak = 0, bias_peak = 0;
    for (int column = 4 * thread_index(); column < width && (scales_ || wants_peak); column += 4 * thread_count()) {
      const Floats x = load<Floats>(row + column), scale = four_of(scales_, column, 1);
      const Floats shift = four_of(bias_, column, 0);
      UNROLLED_FOR (i, 4) {
        squares += (x[i] - mean_) * (x[i] - mean_);
        peak = fmaxf(peak, fabsf((x[i] - mean_) * scale[i]));
        bias_peak = fmaxf(bias_peak, fabsf(shift[i]));
      }
    }
    if (scales_) gain_ = 1 / sqrtf(across_block<Sum>(squares) / width + norm.epsilon);
    if (wants_peak) peak_ = across_block<Max>(peak * gain_ + bias_peak);
  }

  // No value is larger.
  DEVICE float peak() const { return peak_; }

  DEVICE Floats four(int column, float factor) const {
    const Floats scale = four_of(scales_, column, 1), shift = four_of(bias_, column, 0);
    auto x = load<Floats>(row_ + column);
    UNROLLED_FOR (i, 4) x[i] = ((x[i] - mean_) * scale[i] * gain_ + shift[i]) * factor;
    return x;
  }

 private:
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

  const float* row_;
  const float* scales_;
  const float* bias_;
  float mean_ = 0;
  float gain_ = 1;
  float peak_ = 0;
};

struct Normalize {
  using Arguments = NormalizeArguments;
  static constexpr int kThreads = 1024, kBlocks = 1, kSharedBytes = kCollectiveBytes;

  static DEVICE void run(const Arguments& a) {
    const Normalized row(a.in[block_x()], a.in.width, a.norm, /*wants_peak=*/false);
    for (int column = 4 * thread_index(); column < a.in.width; column += 4 * thread_count()) {
      float* out = a.out[block_x()] + column;
      Floats y = row.four(column, a.scale);
      const Floats old = a.adds ? load<Floats>(out) : Floats{};
      UNROLLED_FOR (i, 4) y[i] += old[i];
      store(out, y);
    }
  }
};

// A block normalises a token's row and rounds it to 16 bits. Real activations overflow F16, so an F16 row is first
// scaled by a power of two, which the product's epilogue undoes.
struct Prepare {
  using Arguments = PrepareArguments;
  static constexpr int kThreads = 1024, kBlocks = 1, kSharedBytes = kCollectiveBytes;

  // The power of two that brings `peak` to between 2^14 and 2^15.
  static DEVICE float headroom(float peak) { return float_of((268 - most(bits_of(peak) >> 23 & 255, 32U)) << 23); }

  static DEVICE void run(const Arguments& a) {
    const bool bf16 = a.out.bf16;
    const Normalized row(a.in[block_x()], a.in.width, a.norm, /*wants_peak=*/!bf16);
    const float lift = bf16 ? 1 : headroom(row.peak());
    if (thread_index() == 0) a.out.scales[block_x()] = 1 / lift;

    uint16_t* out = a.out.values + static_cast<size_t>(block_x()) * a.out.stride;
    for (int column = 4 * thread_index(); column < a.out.stride; column += 4 * thread_count()) {
      const Floats y = column < a.in.width ? row.four(column, lift) : Floats{};
      Pack<Pair, 2> pairs;
      UNROLLED_FOR (i, 2) pairs[i] = bf16 ? bf16_pair(y[2 * i], y[2 * i + 1]) : f16_pair(y[2 * i], y[2 * i + 1]);
      store(out + column, pairs);
    }
  }
};

// The epilogue for sums that cuBLASLt made. A thread has one column of a few tokens, which mostly share an adapter.
struct Finish {
  using Arguments = FinishArguments;
  static constexpr int kThreads = kFinishColumns, kBlocks = 2, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    const Rows& out = a.epilogue.out;
    const int first = block_y() * kFinishTokens, column = block_x() * kFinishColumns + thread_index();
    if (column >= out.width) return;
    const auto token = [&](int i) { return least(first + i, out.count - 1); };
    float values[kFinishTokens], seconds[kFinishTokens];
    UNROLLED_FOR (i, kFinishTokens) {
      values[i] = a.sums[token(i)][column];
      seconds[i] = a.second_sums.data ? a.second_sums[token(i)][column] : 0;
    }
    UNROLLED_FOR (i, kFinishTokens)
      values[i] = output_of(a.epilogue, {token(i), token(i), column}, values[i], seconds[i]);
    UNROLLED_FOR (i, kFinishTokens) out[token(i)][column] = values[i];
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
  kernels.normalize = kernel_of<Normalize>();
  kernels.prepare = kernel_of<Prepare>();
  kernels.finish = kernel_of<Finish>();
  kernels.select = kernel_of<Select>();
}

}  // namespace pagoda::cuda
