#include "kernels/reference/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <vector>

#include "kernels/codec.h"
#include "kernels/host_backend.h"
#include "kernels/reference/plain_math.h"
#include "kernels/reference/reference_cache.h"
#include "kernels/reference/reference_sampler.h"

namespace pagoda {
namespace {

using reference::dot;
using reference::normalized;
using reference::Vector;

double activated(double x, Activation activation) {
  if (activation == Activation::kSilu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double gated(double gate, double up, Activation activation) {
  if (activation != Activation::kClampedSwish) return activated(gate, activation) * up;
  gate = std::min(gate, 7.0);
  return (std::clamp(up, -7.0, 7.0) + 1) * gate / (1 + std::exp(-1.702 * gate));
}

struct PlainMatrix final : Matrix {
  Vector values;
};

Vector times(const Vector& matrix, const Vector& x) {
  Vector y(matrix.size() / x.size());
  for (size_t row = 0; row < y.size(); ++row) y[row] = static_cast<float>(dot(x, &matrix[row * x.size()]));
  return y;
}

struct PlainUpdates final : Updates {
  struct Part {
    int adapter, first_output;
    Vector down, up;
    float scale;
  };
  std::vector<Part> parts;
};

Vector output_of(const Linear& linear, const Vector& x, int adapter = kNoAdapter) {
  Vector y = times(static_cast<const PlainMatrix&>(*linear.weights).values, x);
  for (int i = 0; linear.bias && i < std::ssize(y); ++i) y[i] += linear.bias[i];
  if (!linear.updates) return y;
  for (const PlainUpdates::Part& part : static_cast<const PlainUpdates&>(*linear.updates).parts) {
    if (part.adapter != adapter) continue;
    const Vector update = times(part.up, times(part.down, x));
    for (size_t i = 0; i < update.size(); ++i) y[part.first_output + i] += part.scale * update[i];
  }
  return y;
}

Vector output_of(const Linear& gate, const Linear& up, Activation activation, const Vector& x,
                 int adapter = kNoAdapter) {
  Vector y = output_of(up, x, adapter);
  const Vector gates = gate.weights ? output_of(gate, x, adapter) : Vector();
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = static_cast<float>(gate.weights ? gated(gates[i], y[i], activation) : activated(y[i], activation));
  }
  return y;
}

struct PlainMixture final : Mixture {
  struct Expert {
    Linear gate, up, down;
  };
  Linear router;
  std::vector<Expert> experts;
  int active = 0;
  bool renormalised = true;
  Activation activation{};
};

Vector output_of(const PlainMixture& mixture, const Vector& x) {
  const Vector scores = output_of(mixture.router, x);
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int expert) { return scores[expert]; });
  const auto weight = [&](int expert) { return std::exp(double{scores[expert]} - scores[order[0]]); };
  const auto chosen = std::span(order).first(mixture.active);
  double total = 0;
  for (const int expert : mixture.renormalised ? chosen : std::span(order)) total += weight(expert);

  Vector sum(x.size());
  for (const int index : chosen) {
    const PlainMixture::Expert& expert = mixture.experts[index];
    const Vector y = output_of(expert.down, output_of(expert.gate, expert.up, mixture.activation, x));
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += static_cast<float>(weight(index) / total * y[i]);
  }
  return sum;
}

class ReferenceBackend final : public HostBackend {
 public:
  std::string description() const override { return "reference"; }
  Buffer allocate(size_t floats) override { return std::make_shared<float[]>(floats); }

  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> parts) override {
    auto matrix = std::make_unique<PlainMatrix>();
    for (const TensorView& part : parts) std::ranges::copy(dequantize(part), std::back_inserter(matrix->values));
    return matrix;
  }

  std::unique_ptr<Updates> load_updates(std::span<const LowRank> updates) override {
    auto plain = std::make_unique<PlainUpdates>();
    for (const LowRank& update : updates) {
      plain->parts.push_back(
          {update.adapter, update.first_output, dequantize(update.down), dequantize(update.up), update.scale});
    }
    return plain;
  }

  std::unique_ptr<Mixture> load_mixture(const MixtureTensors& tensors) override {
    auto mixture = std::make_unique<PlainMixture>();
    mixture->router = load(tensors.router);
    for (const auto& [gate, up, down] : tensors.experts) mixture->experts.push_back({load(gate), load(up), load(down)});
    mixture->active = tensors.active;
    mixture->renormalised = tensors.renormalised;
    mixture->activation = tensors.activation;
    return mixture;
  }

  std::unique_ptr<PageArena> make_arena(const ArenaShape& shape) override { return reference::make_arena(shape); }

  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, PageArena& arena) override {
    return reference::make_cache(spec, arena);
  }

  void embed(const Matrix& table, std::span<const int32_t> ids, Rows out, Write write) override {
    const std::span values = static_cast<const PlainMatrix&>(table).values;
    for (int row = 0; row < out.count; ++row) put(values.subspan(size_t{1} * ids[row] * out.width), out, row, write);
  }

  void normalize(Rows in, const Norm& norm, float scale, Rows out, Write write) override {
    for (int row = 0; row < in.count; ++row) {
      Vector x = normalized(in[row], in.width, norm);
      for (float& value : x) value *= scale;
      put(x, out, row, write);
    }
  }

  void use_adapters(std::span<const int> adapters) override { adapters_.assign(adapters.begin(), adapters.end()); }

  void project(Rows in, const Norm& norm, const Linear& linear, Rows out, Write write) override {
    for (int row = 0; row < in.count; ++row) {
      put(output_of(linear, normalized(in[row], in.width, norm), adapter_of(row)), out, row, write);
    }
  }

  void activate(Rows in, const Norm& norm, const Linear& gate, const Linear& up, Activation activation,
                Rows out) override {
    for (int row = 0; row < in.count; ++row) {
      put(output_of(gate, up, activation, normalized(in[row], in.width, norm), adapter_of(row)), out, row,
          Write::kReplace);
    }
  }

  void mix(Rows in, const Norm& norm, const Mixture& mixture, Rows out) override {
    for (int row = 0; row < in.count; ++row) {
      put(output_of(static_cast<const PlainMixture&>(mixture), normalized(in[row], in.width, norm)), out, row,
          Write::kAdd);
    }
  }

  void sample(Rows logits, std::span<const Draw> draws, std::span<Sample> out) override {
    for (int row = 0; row < logits.count; ++row) {
      out[row] = reference_sample({logits[row], static_cast<size_t>(logits.width)}, draws[row]);
    }
  }

 private:
  static void put(std::span<const float> values, Rows out, int row, Write write) {
    for (int i = 0; i < out.width; ++i) out[row][i] = values[i] + (write == Write::kAdd ? out[row][i] : 0);
  }

  Linear load(const Affine& tensors) {
    Linear linear{load_matrix({&tensors.weight, 1})};
    if (tensors.bias) {
      const Vector bias = dequantize(tensors.bias);
      linear.bias = allocate(bias.size());
      upload(bias, linear.bias.get());
    }
    return linear;
  }

  int adapter_of(int row) const { return adapters_.empty() ? kNoAdapter : adapters_[row]; }

  std::vector<int> adapters_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace pagoda
