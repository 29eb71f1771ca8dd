// Cuts a template into text and the tokens inside its tags, and applies the rules for white space around tags.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pagoda::jinja {

struct Token {
  enum class Kind { kText, kOutputStart, kBlockStart, kTagEnd, kName, kSymbol, kString, kInteger, kFloat, kEnd };

  Kind kind;
  std::string text;  // of a string, what its escapes stand for
  int line;
};

// The last token is `kEnd`. `line` follows the progress, so that it locates an Error.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace pagoda::jinja
