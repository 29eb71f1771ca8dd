#include "scheduler/cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pagoda {
namespace {

// A large model on a small CPU. Guessing too slow costs one short step, and guessing too fast one long pause.
constexpr Load::Vector kFirstRates{0.09, 0.01, 7e-6, 0.01, 25e-6};

// Variances of logarithms.
constexpr double kScaleVariance = 9;       // of all first rates together: machines differ a hundredfold
constexpr double kRateVariance = 1;        // of each first rate on its own
constexpr double kTimingVariance = 0.1;    // of one measurement, with what the terms fail to explain
constexpr double kForgettingAStep = 2e-5;  // how fast doubt returns, so that a change of pace is followed
constexpr double kMaxDeviations = 2;       // a step that the system held up counts for no more than this

double first_covariance(size_t i, size_t j) { return kScaleVariance + (i == j ? kRateVariance : 0); }

double dot(const Load::Vector& a, const Load::Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

Load Load::step() {
  Load load;
  load.amounts[kSteps] = 1;
  return load;
}

Load Load::prompt(int begin, int end) {
  Load load;
  load.amounts[kPromptTokens] = end - begin;
  load.amounts[kPromptAttention] = (end - begin) * std::midpoint<double>(begin, end - 1);
  return load;
}

Load Load::decode(int position) {
  Load load;
  load.amounts[kDecodeTokens] = 1;
  load.amounts[kDecodeAttention] = position;
  return load;
}

Load& Load::operator+=(const Load& other) {
  for (size_t i = 0; i < kTerms; ++i) amounts[i] += other.amounts[i];
  return *this;
}

CostModel::CostModel() : rates_(kFirstRates) {
  for (size_t i = 0; i < Load::kTerms; ++i) {
    for (size_t j = 0; j < Load::kTerms; ++j) covariance_[i][j] = first_covariance(i, j);
  }
}

double CostModel::seconds(const Load& load) const { return dot(rates_, load.amounts); }

void CostModel::observe(const Load& load, double measured_seconds) {
  if (measured_seconds <= 0) return;
  const double expected_seconds = seconds(load);

  // The logarithm of the time moves with that of a rate by the term's share of the time.
  Load::Vector shares;
  Load::Vector blame;
  for (size_t i = 0; i < Load::kTerms; ++i) shares[i] = rates_[i] * load.amounts[i] / expected_seconds;
  for (size_t i = 0; i < Load::kTerms; ++i) blame[i] = dot(covariance_[i], shares);
  const double variance = dot(shares, blame) + kTimingVariance;
  const double limit = kMaxDeviations * std::sqrt(variance);
  const double error = std::clamp(std::log(measured_seconds / expected_seconds), -limit, limit);

  for (size_t i = 0; i < Load::kTerms; ++i) {
    rates_[i] *= std::exp(error * blame[i] / variance);
    for (size_t j = 0; j < Load::kTerms; ++j) {
      const double learned = covariance_[i][j] - blame[i] * blame[j] / variance;
      covariance_[i][j] = std::lerp(learned, first_covariance(i, j), kForgettingAStep);
    }
  }
}

}  // namespace pagoda
