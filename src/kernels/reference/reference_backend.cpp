#include "kernels/reference/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <tuple>
#include <vector>

#include "kernels/codec.h"
#include "kernels/host_backend.h"
#include "kernels/reference/reference_sampler.h"

namespace pagoda {
namespace {

using Vector = std::vector<float>;

double dot(std::span<const float> a, const float* b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

Vector normalized(const float* in, int width, const Norm& norm) {
  Vector x(in, in + width);
  if (!norm.scales) return x;
  const double mean = norm.kind == NormKind::kLayer ? std::accumulate(x.begin(), x.end(), 0.0) / width : 0;
  for (float& value : x) value = static_cast<float>(value - mean);
  const double spread = std::sqrt(dot(x, x.data()) / width + norm.epsilon);
  for (int i = 0; i < width; ++i)
    x[i] = static_cast<float>(x[i] / spread * norm.scales[i]) + (norm.bias ? norm.bias[i] : 0);
  return x;
}

double activated(double x, Activation activation) {
  if (activation == Activation::kSilu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

struct PlainMatrix final : Matrix {
  Vector values;
};

const float* row_of(const Matrix& matrix, int row, size_t columns) {
  return &static_cast<const PlainMatrix&>(matrix).values[row * columns];
}

float output_of(const Linear& linear, int row, const Vector& x) {
  return static_cast<float>(dot(x, row_of(*linear.weights, row, x.size()))) + (linear.bias ? linear.bias[row] : 0);
}

// Keeps keys and values as floats, slot by slot.
class PlainCache final : public KvCache {
 public:
  PlainCache(const AttentionShape& shape, Rope rope) : shape_(shape), rope_(std::move(rope)) {}

  void begin_step(const Batch& batch) override {
    for (const PageCopy& copy : batch.copies) {
      for (int layer = 0; layer < shape_.layers; ++layer) {
        for (int slot = 0; slot < copy.tokens; ++slot)
          slots_[{layer, copy.to, slot}] = slots_[{layer, copy.from, slot}];
      }
    }
    all_.clear();
    drawn_.clear();
    std::vector<Token> lasts;
    for (const Chunk& chunk : batch.chunks) {
      for (int at = chunk.position; at < chunk.end(); ++at)
        all_.push_back({static_cast<int>(all_.size()), at, chunk.table});
      lasts.push_back(all_.back());
    }
    for (const Draw& draw : batch.draws) drawn_.push_back(lasts[draw.chunk]);
  }

  void store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) override {
    for (const Token& token : all_) {
      float* row = qkv[token.row];
      for (int head = 0; head < shape_.heads + shape_.kv_heads; ++head) {
        float* values = row + head * shape_.head_dim;
        std::ranges::copy(normalized(values, shape_.head_dim, head < shape_.heads ? query_norm : key_norm), values);
        rotate(values, token.position);
      }
      slots_[slot(layer, token, token.position)].assign(row + shape_.heads * shape_.head_dim, row + qkv.width);
    }
  }

  void attend(int layer, Rows qkv, Queries queries, Rows out) override {
    for (int row = 0; row < out.count; ++row) {
      const Token& token = (queries == Queries::kAll ? all_ : drawn_)[row];
      for (int head = 0; head < shape_.heads; ++head) {
        attend_head(layer, token, head, qkv[token.row] + head * shape_.head_dim, out[row] + head * shape_.head_dim);
      }
    }
  }

 private:
  struct Token {
    int row;
    int position;
    std::span<const PageId> table;
  };
  using Slot = std::tuple<int, PageId, int>;

  static Slot slot(int layer, const Token& token, int position) {
    return {layer, token.table[position / kPageTokens], position % kPageTokens};
  }

  void rotate(float* head, int position) const {
    const size_t pairs = rope_.frequencies.size();
    for (size_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(position) * rope_.frequencies[pair];
      float& x = head[rope_.interleaved ? 2 * pair : pair];
      float& y = head[rope_.interleaved ? 2 * pair + 1 : pairs + pair];
      std::tie(x, y) = std::pair((x * std::cos(angle) - y * std::sin(angle)) * rope_.magnitude,
                                 (x * std::sin(angle) + y * std::cos(angle)) * rope_.magnitude);
    }
  }

  void attend_head(int layer, const Token& token, int head, const float* query, float* out) const {
    const size_t size = shape_.head_dim;
    std::vector<const float*> keys;
    std::vector<double> scores;
    for (int at = 0; at <= token.position; ++at) {
      keys.push_back(&slots_.at(slot(layer, token, at))[head / (shape_.heads / shape_.kv_heads) * size]);
      scores.push_back(dot({query, size}, keys.back()) / std::sqrt(size));
    }
    const double max = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - max);
    for (size_t i = 0; i < size; ++i) {
      double sum = 0;
      for (size_t at = 0; at < keys.size(); ++at) sum += scores[at] * keys[at][shape_.kv_heads * size + i];
      out[i] = static_cast<float>(sum / total);
    }
  }

  AttentionShape shape_;
  Rope rope_;
  std::map<Slot, Vector> slots_;  // all heads' keys, then their values
  std::vector<Token> all_;
  std::vector<Token> drawn_;
};

class ReferenceBackend final : public HostBackend {
 public:
  std::string description() const override { return "reference"; }
  Buffer allocate(size_t floats) override { return std::make_shared<float[]>(floats); }

  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> parts) override {
    auto matrix = std::make_unique<PlainMatrix>();
    for (const TensorView& part : parts) std::ranges::copy(dequantize(part), std::back_inserter(matrix->values));
    return matrix;
  }

  std::unique_ptr<KvCache> make_cache(const AttentionShape& shape, const Rope& rope, int /*pages*/) override {
    return std::make_unique<PlainCache>(shape, rope);
  }

  void embed(const Matrix& table, std::span<const int32_t> ids, Rows out, Write write) override {
    for (int row = 0; row < out.count; ++row) {
      for (int i = 0; i < out.width; ++i) put(row_of(table, ids[row], out.width)[i], out[row][i], write);
    }
  }

  void project(Rows in, const Norm& norm, const Linear& linear, Rows out, Write write) override {
    for (int row = 0; row < in.count; ++row) {
      const Vector x = normalized(in[row], in.width, norm);
      for (int i = 0; i < out.width; ++i) put(output_of(linear, i, x), out[row][i], write);
    }
  }

  void activate(Rows in, const Norm& norm, const Linear& gate, const Linear& up, Activation activation,
                Rows out) override {
    for (int row = 0; row < in.count; ++row) {
      const Vector x = normalized(in[row], in.width, norm);
      for (int i = 0; i < out.width; ++i) {
        const double y = output_of(up, i, x);
        out[row][i] = static_cast<float>(gate.weights ? activated(output_of(gate, i, x), activation) * y
                                                      : activated(y, activation));
      }
    }
  }

  void sample(Rows logits, std::span<const Draw> draws, std::span<Sample> out) override {
    for (int row = 0; row < logits.count; ++row) {
      out[row] = reference_sample({logits[row], static_cast<size_t>(logits.width)}, draws[row]);
    }
  }

 private:
  static void put(float value, float& to, Write write) { to = write == Write::kAdd ? to + value : value; }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace pagoda
