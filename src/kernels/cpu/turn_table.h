// RoPE's cosines and sines, worked out once for all layers and heads.
#pragma once

#include <cmath>
#include <vector>

#include "kernels/cpu/attention_kernels.h"

namespace pagoda::cpu {

class TurnTable {
 public:
  explicit TurnTable(Rope rope) : rope_(std::move(rope)), width_(2 * rope_.frequencies.size()) {}

  // Makes room for a step's tokens, and works out the spans that are new below position `end`.
  void reserve(size_t tokens, int end) {
    tokens_.resize(tokens * width_);
    for (; span_count_ * cache_codec::kSpanTokens < end; ++span_count_) {
      spans_.resize(spans_.size() + width_);
      compute(cache_codec::middle_of_span(span_count_), spans_.data() + span_count_ * width_);
    }
  }

  void set_token(int token, int position) { compute(position, tokens_.data() + token * width_); }

  Turns of_token(int token) const { return row(tokens_, token); }
  Turns of_span(int span) const { return row(spans_, span); }

 private:
  void compute(int position, float* turns) const {
    const size_t pairs = width_ / 2;
    for (size_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(position) * rope_.frequencies[pair];
      turns[pair] = std::cos(angle) * rope_.magnitude;
      turns[pairs + pair] = std::sin(angle) * rope_.magnitude;
    }
  }

  Turns row(const std::vector<float>& table, int index) const {
    return width_ == 0 ? Turns{} : Turns{&table[index * width_], rope_.interleaved};
  }

  Rope rope_;
  size_t width_;
  std::vector<float> tokens_;
  std::vector<float> spans_;
  int span_count_ = 0;
};

}  // namespace pagoda::cpu
