// Parsing the JSON that comes with a model, in time that stays near linear however big its objects are.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace pagoda {

// These throw an Error that names the origin, unless the text is JSON of reasonable size and depth.
void check_json_size(uint64_t bytes, std::string_view origin);
std::string read_json_text(const std::filesystem::path& path);
nlohmann::json parse_json(std::string_view text, std::string_view origin);
nlohmann::json parse_json_object(std::string_view text, std::string_view origin);

}  // namespace pagoda
