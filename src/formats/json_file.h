// Parsing the JSON that comes with a model, in time that stays near linear however big its objects are.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

namespace pagoda {

// Both throw an Error that names the origin, unless the text is a JSON object of reasonable size and depth.
nlohmann::json parse_json_object(std::string_view text, std::string_view origin);
nlohmann::json read_json_object(const std::filesystem::path& path);

}  // namespace pagoda
