// Rewrites a text into the form that the vocabulary was trained on.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace pagoda::bpe {

struct Normalizer {
  struct Nfc {};
  struct Prepend {
    std::string text;
  };
  struct Replace {
    std::string from;  // one character
    std::string to;
  };

  std::vector<std::variant<Nfc, Prepend, Replace>> steps;

  // Bytes that are no UTF-8 stay where they are, and nothing composes across them.
  std::string apply(std::string_view text) const;

  // Mends a normalised text from which such bytes were then taken out.
  std::string recompose(std::string text) const;
};

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace pagoda::bpe
