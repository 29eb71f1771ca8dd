// The grammars of recent requests: an agent sends the same tools in every turn.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "text/reply/reply_grammar.h"

namespace pagoda::reply {

// Safe to use from several threads, none of which waits while another compiles.
class GrammarCache {
 public:
  // Throws as `build_grammar` does. Groups share nothing, or the time would tell who has sent a schema.
  std::shared_ptr<const grammar::Grammar> get(const Markup& markup, const AnswerRules& rules, Opening opening,
                                              CacheGroup group);

 private:
  struct Entry {
    size_t bytes() const;

    std::string key;
    std::shared_ptr<const grammar::Grammar> grammar;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // the latest first
  size_t bytes_ = 0;
};

}  // namespace pagoda::reply
