// The JSON type, declared only. Source files that look inside one include <nlohmann/json.hpp>.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace pagoda {

// Keeps the order of keys, which chat templates can see. Finding a key is linear in the size of its object.
using Json = nlohmann::ordered_json;

}  // namespace pagoda
