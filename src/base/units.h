// Sizes and counts, as people type and read them.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace pagoda {

template <std::integral T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

// "4GiB", "4 gib" and "4G" are 4 × 2^30 bytes; "4GB" is 4 × 10^9. Throws Error.
uint64_t parse_bytes(std::string_view text);

// "32768" or "32k", where k is 1,024 as in model cards. Throws Error.
uint64_t parse_count(std::string_view text);
int parse_count_within(std::string_view text, int low, int high);

std::string format_bytes(uint64_t bytes);  // "1.5 GiB"
std::string format_count(uint64_t count);  // "32,768"

}  // namespace pagoda
