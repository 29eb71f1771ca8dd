// The progress of a `for` loop, which its body sees as `loop`.
#pragma once

#include <functional>

#include "text/jinja/value.h"

namespace pagoda::jinja {

// The loop's `if` condition is asked about an item as late as possible, since the body may change its answer.
class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  // `condition` may be null. Otherwise it must live until `finish`.
  Loop(Context& context, const List& items, const Condition* condition)
      : items_(items), condition_(condition), kept_(&context) {}

  // Moves to the next item, if there is one.
  bool advance() { return has(++index_); }
  void finish() { examined_ = items_.size; }

  int64_t index() const { return index_; }
  Value item() const { return at(index_); }
  Value attribute(std::string_view name);

 private:
  bool has(int64_t index);
  int64_t length();
  Value at(int64_t index) const { return condition_ ? kept_[index] : items_[index]; }

  List items_;
  const Condition* condition_;
  Values kept_;
  int64_t examined_ = 0;
  int64_t index_ = -1;
};

}  // namespace pagoda::jinja
