// Finds the first stop string in a text that arrives in parts.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pagoda {

// The text ends before the match that starts earliest, however it is cut into parts. So a match waits for as long as
// a longer stop string that began before it may still be completed.
class StopStrings {
 public:
  explicit StopStrings(std::span<const std::string> strings);  // which must outlive it; empty ones are ignored

  // The text that is now known to come before any stop string. Unless `may_stop`, one that ends in this part is text.
  std::string pass(std::string_view part, bool may_stop);

  // What was held back. No stop string spans this and a later part.
  std::string flush();

  std::optional<std::string_view> match() const;

 private:
  // Knuth, Morris and Pratt's search. Its table grows only as far as the text has matched.
  class Search {
   public:
    explicit Search(std::string_view pattern) : pattern_(pattern) {}

    // Reads `part`, which starts at `offset` in the text, up to the first whole match.
    void read(std::string_view part, size_t offset, bool may_stop);
    void restart(size_t offset);

    std::string_view pattern() const { return pattern_; }
    size_t start() const { return start_; }  // of the match, or of what may become one
    bool found() const { return matched_ == pattern_.size(); }

   private:
    size_t extend(size_t matched, char byte) const;

    std::string_view pattern_;
    std::vector<uint32_t> borders_;  // [i]: the longest proper prefix of the first i + 1 bytes that also ends them
    size_t matched_ = 0;
    size_t start_ = 0;
  };

  std::string release();

  std::vector<Search> searches_;
  std::string held_;  // the end of the text, from `held_offset_` on
  size_t held_offset_ = 0;
  size_t sent_ = 0;              // bytes of the text
  std::optional<size_t> match_;  // among the searches
};

}  // namespace pagoda
