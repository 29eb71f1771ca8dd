// Learns from measured steps how long a step will take, on whatever model and device.
#pragma once

#include <array>
#include <cstddef>

namespace pagoda {

// The amounts of work that a step's time is about linear in.
struct Load {
  enum Term : size_t { kSteps, kPromptTokens, kPromptAttention, kDecodeTokens, kDecodeAttention, kTerms };
  using Vector = std::array<double, kTerms>;

  static Load step();                      // what even an empty step costs: reading the weights
  static Load prompt(int begin, int end);  // a chunk of these positions
  static Load decode(int position);

  Load& operator+=(const Load& other);

  Vector amounts{};
};

// A Kalman filter over the logarithm of each term's rate. Working in logarithms keeps the rates positive and makes
// errors relative. One measurement sets the scale of all the rates, and varied steps then tell them apart.
class CostModel {
 public:
  CostModel();

  double seconds(const Load& load) const;
  void observe(const Load& load, double measured_seconds);

 private:
  Load::Vector rates_;                                   // seconds a unit
  std::array<Load::Vector, Load::kTerms> covariance_{};  // of their logarithms
};

}  // namespace pagoda
