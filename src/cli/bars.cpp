#include "cli/bars.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace pagoda {
namespace {

constexpr int kWidth = 30;  // in cells, each of which is drawn in eighths
constexpr std::array kEighths{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};

std::string draw(double share) {
  const int eighths = std::clamp(static_cast<int>(std::min(share, 1.0) * kWidth * 8), share > 0 ? 1 : 0, kWidth * 8);
  std::string bar;
  for (int cell = 0; cell < eighths / 8; ++cell) bar += "█";
  return bar + kEighths[eighths % 8];
}

}  // namespace

void print_bars(std::span<const Bar> bars, uint64_t whole, std::string (*format)(uint64_t)) {
  for (const auto& [label, amount] : bars) {
    const double share = static_cast<double>(amount) / static_cast<double>(std::max<uint64_t>(whole, 1));
    fmt::print("  {:<20} {:<{}} {:5.1f}%  {:>15}\n", label, draw(share), kWidth, 100 * share, format(amount));
  }
}

}  // namespace pagoda
