// Cuts a text into words, across which no tokens merge.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/bpe/regex.h"

namespace pagoda::bpe {

struct PreTokenizer {
  // What becomes of the matches.
  enum class Keep { kIsolated, kRemoved, kWithPrevious, kWithNext, kContiguous };

  struct Split {
    Regex pattern;
    Keep keep = Keep::kIsolated;
    bool invert = false;  // what lies between the matches counts as the matches
  };
  // Puts `text` before each word that does not start with it.
  struct Pad {
    std::string text;
    bool only_at_start = false;
  };
  struct MarkSpaces {};

  // Each works on the words that the one before it made.
  std::vector<std::variant<Split, Pad, MarkSpaces>> steps;

  static Split gpt2_words();
  static Split digits(Keep keep);

  // Calls `on_word` for each word in turn. `at_start` says that nothing comes before `text` in the prompt.
  void split(std::string_view text, bool at_start, const std::function<void(std::string_view)>& on_word) const;
};

}  // namespace pagoda::bpe
