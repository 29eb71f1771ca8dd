// Python's two kinds of format string.
#pragma once

#include "text/jinja/value.h"

namespace pagoda::jinja {

// `format % values`
std::string_view format_percent(Context& context, std::string_view format, const List& values);

// `format.format(*positional, **named)`
std::string_view format_braces(Context& context, std::string_view format, std::span<const Value> positional,
                               const Dict& named);

}  // namespace pagoda::jinja
