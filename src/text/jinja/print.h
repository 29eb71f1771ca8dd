// Values as text: Python's `str`, `repr` and `json.dumps`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace pagoda::jinja {

void write_str(std::string& out, const Value& value);
void write_repr(std::string& out, const Value& value, int depth = 0);

// `str(value)`, which is a view of the value itself if that is a string.
std::string_view to_string(Context& context, const Value& value);

// The value escaped for HTML, unless it is markup already.
Markup escape(Context& context, const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
  bool sort_keys = false;
};

std::string_view to_json(Context& context, const Value& value, const JsonStyle& style);

}  // namespace pagoda::jinja
