#include "text/stop_strings.h"

#include <algorithm>

namespace pagoda {

size_t StopStrings::Search::extend(size_t matched, char byte) const {
  while (matched > 0 && pattern_[matched] != byte) matched = borders_[matched - 1];
  return pattern_[matched] == byte ? matched + 1 : 0;
}

void StopStrings::Search::read(std::string_view part, size_t offset) {
  for (size_t i = 0; i < part.size() && !found(); ++i) {
    matched_ = extend(matched_, part[i]);
    if (matched_ > borders_.size()) borders_.push_back(borders_.empty() ? 0 : extend(borders_.back(), part[i]));
    start_ = offset + i + 1 - matched_;
  }
}

StopStrings::StopStrings(std::span<const std::string> strings) {
  searches_.reserve(strings.size());
  for (const std::string& string : strings) {
    if (!string.empty()) searches_.emplace_back(string);
  }
}

std::string StopStrings::pass(std::string_view part, bool is_last) {
  if (stopped_) return {};
  const size_t offset = held_offset_ + held_.size();
  held_ += part;

  size_t safe = offset + part.size();
  size_t first_match = std::string::npos;
  for (Search& search : searches_) {
    search.read(part, offset);
    if (search.found()) first_match = std::min(first_match, search.start());
    if (search.found() || !is_last) safe = std::min(safe, search.start());
  }
  stopped_ = first_match == safe;

  std::string text = held_.substr(sent_ - held_offset_, safe - sent_);
  sent_ = safe;
  // Dropping the sent bytes only once they are the larger half keeps the time linear under a long partial match.
  if (2 * (sent_ - held_offset_) >= held_.size()) {
    held_.erase(0, sent_ - held_offset_);
    held_offset_ = sent_;
  }
  return text;
}

}  // namespace pagoda
