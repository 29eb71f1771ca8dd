#include "text/jinja/loop.h"

namespace pagoda::jinja {

bool Loop::has(int64_t index) {
  if (!condition_) return index >= 0 && index < items_.size;
  while (index >= std::ssize(kept_) && examined_ < items_.size) {
    const Value candidate = items_[examined_++];
    if ((*condition_)(candidate)) kept_.push_back(candidate);
  }
  return index >= 0 && index < std::ssize(kept_);
}

int64_t Loop::length() { return has(items_.size - 1) ? items_.size : std::ssize(kept_); }

Value Loop::attribute(std::string_view name) {
  if (name == "index0") return index_;
  if (name == "index") return index_ + 1;
  if (name == "first") return index_ == 0;
  if (name == "last") return !has(index_ + 1);
  if (name == "length") return length();
  if (name == "revindex0") return length() - index_ - 1;
  if (name == "revindex") return length() - index_;
  if (name == "depth0") return 0;
  if (name == "depth") return 1;
  if (name == "previtem" && has(index_ - 1)) return at(index_ - 1);
  if (name == "nextitem" && has(index_ + 1)) return at(index_ + 1);
  return Undefined{name};
}

}  // namespace pagoda::jinja
