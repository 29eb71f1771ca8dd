// Where the Unicode versions in our libraries and in `tokenizers` disagree. Ids must follow `tokenizers`.
#pragma once

#include <algorithm>
#include <array>

namespace pagoda::bpe {

struct CodeRange {
  char32_t first;
  char32_t last;
};

struct StandIn {
  char32_t first;
  char32_t last;
  char32_t stand_in;  // an older character of the same class and the same length in UTF-8
};

// Defines kUnknownToPcre2 and kUnknownToNfc, both sorted.
#include "text/bpe/unicode_versions.inc"

template <class Range, size_t size>
const Range* find_range(const std::array<Range, size>& ranges, char32_t code) {
  const auto range = std::ranges::lower_bound(ranges, code, {}, &Range::last);
  return range != ranges.end() && range->first <= code ? &*range : nullptr;
}

}  // namespace pagoda::bpe
