// Shares of a whole, drawn in a terminal.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace pagoda {

struct Bar {
  std::string_view label;
  uint64_t amount = 0;
};

// A line for each, with its amount as `format` writes it and its share of `whole`.
void print_bars(std::span<const Bar> bars, uint64_t whole, std::string (*format)(uint64_t));

}  // namespace pagoda
