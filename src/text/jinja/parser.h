// The grammar of statements.
#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace pagoda::jinja {

// Throws an Error for bad syntax, and for a tag, filter, test or method that is not supported. `line` says where.
Block parse(std::string_view source, int& line);

}  // namespace pagoda::jinja
