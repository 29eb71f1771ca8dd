// Parsing JSON that a client sent, within the limits and in linear time.
#pragma once

#include <string_view>

#include "base/json.h"

namespace pagoda {

// Throws an ApiError for what is not JSON, is past a limit, or has a key twice in one object.
Json parse_json_body(std::string_view text);

}  // namespace pagoda
