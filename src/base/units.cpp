#include "base/units.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"

namespace pagoda {
namespace {

// Reads a number and an optional k, m, g or t. Whatever follows that is left in `unit`, in lower case.
std::optional<uint64_t> parse_scaled(std::string_view text, std::string& unit) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  double number = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  for (const unsigned char c : std::string_view(end, text.end())) {
    if (!std::isspace(c)) unit += static_cast<char>(std::tolower(c));
  }
  if (const size_t power = std::string_view("kmgt").find(unit[0]); power != std::string_view::npos) {
    unit.erase(0, 1);
    number *= std::pow(unit == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
  }
  const bool in_range = number >= 0 && number < 0x1p62;
  if (status != std::errc() || !in_range) return std::nullopt;
  return static_cast<uint64_t>(number);
}

}  // namespace

uint64_t parse_bytes(std::string_view text) {
  std::string unit;
  const auto bytes = parse_scaled(text, unit);
  if (bytes && (unit.empty() || unit == "b" || unit == "i" || unit == "ib")) return *bytes;
  throw Error("'{}' is not a size; write it like 512MiB or 4GiB", text);
}

uint64_t parse_count(std::string_view text) {
  std::string unit;
  const auto count = parse_scaled(text, unit);
  // "32.768" is more likely a German 32768 than 32, so a fraction needs a k or an m.
  const bool bare_fraction = text.find('.') != text.npos && text.find_first_of("kKmM") == text.npos;
  if (count && unit.empty() && !bare_fraction) return *count;
  throw Error("'{}' is not a count; write it like 32768 or 32k", text);
}

int parse_count_within(std::string_view text, int low, int high) {
  const uint64_t count = parse_count(text);
  if (std::cmp_greater_equal(count, low) && std::cmp_less_equal(count, high)) return static_cast<int>(count);
  throw Error("'{}' must be from {} to {}", text, low, format_count(high));
}

std::string format_bytes(uint64_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string format_count(uint64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

}  // namespace pagoda
