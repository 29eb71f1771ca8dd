// Names as people type them.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace pagoda {

std::string lower_case(std::string_view text);  // of ASCII letters only

// The name that `typed` is most likely a slip for, or none if all are far from it.
std::string_view nearest_name(std::string_view typed, std::span<const std::string> names);

}  // namespace pagoda
