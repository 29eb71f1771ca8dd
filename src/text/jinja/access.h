// Looking inside a value: `value.name`, `value[key]` and `value[start:stop:step]`.
#pragma once

#include "text/jinja/value.h"

namespace pagoda::jinja {

// As in Jinja2, a dot finds a method before an item, and brackets find an item before a method.
Value get_attribute(Context& context, const Value& value, std::string_view name);
Value get_item(Context& context, const Value& value, const Value& key);

// A bound that was left out is none.
Value get_slice(Context& context, const Value& value, const Value& start, const Value& stop, const Value& step);

// Follows a path such as "function.name" or "content.0", as the filters with an `attribute` do.
Value get_path(Context& context, Value value, const Value& path);

// How many of start, start + step, ... come before `stop`.
int64_t count_steps(int64_t start, int64_t stop, int64_t step);

}  // namespace pagoda::jinja
