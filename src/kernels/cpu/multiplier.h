// Shares a matrix product between threads.
#pragma once

#include <span>

#include "kernels/cpu/adapters.h"
#include "kernels/cpu/normalizer.h"
#include "kernels/cpu/operand.h"

namespace pagoda::cpu {

// A matrix, and what becomes of its product.
struct Factor {
  const Linear* linear;
  Epilogue epilogue;
  Activation activation = Activation::kSilu;

  const PackedMatrix& matrix() const { return static_cast<const PackedMatrix&>(*linear->weights); }

  // For one of the matrix's stripes, into its columns of `out`.
  Output output(const Stripe& stripe, Rows out) const {
    return {.rows = {out.data + stripe.first_row, out.count, stripe.rows, out.stride},
            .bias = {linear->bias ? &linear->bias[stripe.first_row] : nullptr},
            .epilogue = epilogue,
            .activation = activation};
  }
};

// One matrix, or two whose parts have the same shapes. They multiply the same input in turn, into the same output.
class Factors {
 public:
  Factors(const Linear& linear, Write write)
      : factors_{{{&linear, write == Write::kAdd ? Epilogue::kAdd : Epilogue::kReplace}}}, count_(1) {}
  Factors(const Linear& gate, const Linear& up, Activation activation)
      : factors_{
            {{gate.weights ? &gate : &up, Epilogue::kActivate, activation}, {&up, Epilogue::kMultiply, activation}}},
        count_(gate.weights ? 2 : 1) {}

  int size() const { return count_; }
  const Factor& operator[](int index) const { return factors_[index]; }
  int stripes() const { return factors_[0].matrix().stripes(); }

  Adapters::ByFactor updates() const {
    return {factors_[0].linear->updates.get(), count_ > 1 ? factors_[1].linear->updates.get() : nullptr};
  }

  void prepare(Operand& operand, int slots) const {
    operand.prepare(slots, factors_[0].matrix(), count_ > 1 ? &factors_[1].matrix() : nullptr);
  }

  // What is read after a factor's stripe.
  const std::byte* after(int factor, int stripe) const {
    if (factor + 1 < count_) return factors_[factor + 1].matrix().stripe(stripe).data;
    return factors_[0].matrix().stripe((stripe + 1) % stripes()).data;
  }

 private:
  std::array<Factor, 2> factors_;
  int count_;
};

class Multiplier {
 public:
  Multiplier(const VectorKernels& kernels, Normalizer& normalizer, ThreadPool& pool)
      : normalizer_(normalizer), pool_(pool), operand_(kernels.products), adapters_(kernels, pool) {}

  void use_adapters(std::span<const int> adapters) { adapters_.use(adapters); }

  void multiply(Rows in, const Norm& norm, const Factors& factors, Rows out);

 private:
  Normalizer& normalizer_;
  ThreadPool& pool_;
  Operand operand_;
  Adapters adapters_;
};

}  // namespace pagoda::cpu
