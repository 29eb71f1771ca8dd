#include "text/stop_strings.h"

#include <algorithm>

namespace pagoda {

size_t StopStrings::Search::extend(size_t matched, char byte) const {
  while (matched > 0 && pattern_[matched] != byte) matched = borders_[matched - 1];
  return pattern_[matched] == byte ? matched + 1 : 0;
}

void StopStrings::Search::read(std::string_view part, size_t offset, bool may_stop) {
  for (size_t i = 0; i < part.size() && !found(); ++i) {
    matched_ = extend(matched_, part[i]);
    if (matched_ > borders_.size()) borders_.push_back(borders_.empty() ? 0 : extend(borders_.back(), part[i]));
    if (found() && !may_stop) matched_ = borders_.back();
    start_ = offset + i + 1 - matched_;
  }
}

void StopStrings::Search::restart(size_t offset) {
  matched_ = 0;
  start_ = offset;
}

StopStrings::StopStrings(std::span<const std::string> strings) {
  searches_.reserve(strings.size());
  for (const std::string& string : strings) {
    if (!string.empty()) searches_.emplace_back(string);
  }
}

std::string StopStrings::pass(std::string_view part, bool may_stop) {
  if (match_) return {};
  for (Search& search : searches_) search.read(part, held_offset_ + held_.size(), may_stop);
  held_ += part;
  return release();
}

std::string StopStrings::flush() {
  if (match_ || sent_ == held_offset_ + held_.size()) return {};
  for (Search& search : searches_) {
    if (!search.found()) search.restart(held_offset_ + held_.size());
  }
  return release();
}

std::optional<std::string_view> StopStrings::match() const {
  if (!match_) return std::nullopt;
  return searches_[*match_].pattern();
}

std::string StopStrings::release() {
  size_t safe = held_offset_ + held_.size();
  for (const Search& search : searches_) safe = std::min(safe, search.start());
  for (size_t i = 0; i < searches_.size(); ++i) {
    if (!searches_[i].found() || searches_[i].start() != safe) continue;
    // Of two that start together, the shorter is found first when the parts are small.
    if (!match_ || searches_[i].pattern().size() < searches_[*match_].pattern().size()) match_ = i;
  }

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
