// Sorts tokens by the characters that they hold, so that a mask can take or leave most of them without reading them.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "text/grammar/automaton.h"

namespace pagoda::grammar {

inline constexpr int kMaxSliceCharacters = 32;

// Pairs of a first and a last character. A token is in the first slice that has all its characters, or else in none.
// No slice has what a JSON string must escape.
inline constexpr auto kSlices = std::to_array<std::u32string_view>({
    U"az",
    U"az  ",
    U"azAZ",
    U"azAZ  ",
    U" !#[]~",
    U"  \u00A0\uD7FF\uE000\U0010FFFF",
    U" !#[]~\u00A0\uD7FF\uE000\U0010FFFF",
});

// How many of a slice's characters lie in the range.
constexpr char32_t overlap(size_t slice, Range range) {
  char32_t count = 0;
  for (size_t i = 0; i < kSlices[slice].size(); i += 2) {
    const char32_t first = std::max(range.first, kSlices[slice][i]);
    const char32_t last = std::min(range.last, kSlices[slice][i + 1]);
    if (first <= last) count += last - first + 1;
  }
  return count;
}

}  // namespace pagoda::grammar
