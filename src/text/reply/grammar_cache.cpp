#include "text/reply/grammar_cache.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace pagoda::reply {
namespace {

constexpr size_t kMaxEntries = 256;
constexpr size_t kMaxBytes = 64 << 20;
constexpr size_t kBytesPerState = 160;  // with its edges, roughly

std::string key_of(const AnswerRules& rules, Opening opening) {
  std::string key = fmt::format("{} {} {} {}", static_cast<int>(opening), static_cast<int>(rules.tool_choice),
                                rules.parallel_calls, rules.schema ? rules.schema->dump() : "");
  for (const Tool& tool : rules.tools) {
    key += fmt::format("\n{} {} {}", Json(tool.name).dump(), tool.strict, tool.parameters->dump());
  }
  return key;
}

}  // namespace

size_t GrammarCache::Entry::bytes() const { return key.size() + grammar->size() * kBytesPerState; }

std::shared_ptr<const grammar::Grammar> GrammarCache::get(const Markup& markup, const AnswerRules& rules,
                                                          Opening opening, CacheGroup group) {
  Entry entry{fmt::format("{} {}", static_cast<uint64_t>(group), key_of(rules, opening))};
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = std::ranges::find(entries_, entry.key, &Entry::key); found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return found->grammar;
    }
  }
  entry.grammar = std::make_shared<const grammar::Grammar>(build_grammar(markup, rules, opening));
  const std::scoped_lock lock(mutex_);
  bytes_ += entries_.emplace_front(std::move(entry)).bytes();
  for (; entries_.size() > 1 && (entries_.size() > kMaxEntries || bytes_ > kMaxBytes); entries_.pop_back()) {
    bytes_ -= entries_.back().bytes();
  }
  return entries_.front().grammar;
}

}  // namespace pagoda::reply
