#include "formats/json_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "formats/diagnose.h"

namespace pagoda {
namespace {

constexpr uint64_t kMaxJsonBytes = 128 << 20;
constexpr int kMaxJsonDepth = 64;  // copying and printing a value recurse

void check_depth(std::string_view text, std::string_view origin) {
  bool in_string = false;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      throw Error("{}: the JSON is nested more than {} deep", origin, kMaxJsonDepth);
    }
  }
}

}  // namespace

void check_json_size(uint64_t bytes, std::string_view origin) {
  if (bytes <= kMaxJsonBytes) return;
  throw Error("{}: {} of JSON is over the limit of {}", origin, format_bytes(bytes), format_bytes(kMaxJsonBytes));
}

nlohmann::json parse_json(std::string_view text, std::string_view origin) {
  check_json_size(text.size(), origin);
  check_depth(text, origin);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) throw Error("{}: the JSON is cut off; download the file again", origin);
    const std::string_view before = text.substr(0, error.byte);
    throw Error("{}: invalid JSON on line {}", origin, std::ranges::count(before, '\n') + 1);
  } catch (const nlohmann::json::out_of_range&) {
    throw Error("{}: the JSON holds a number that is too large", origin);
  }
}

nlohmann::json parse_json_object(std::string_view text, std::string_view origin) {
  nlohmann::json value = parse_json(text, origin);
  if (!value.is_object()) throw Error("{}: expected a JSON object, found {}", origin, value.type_name());
  return value;
}

std::string read_json_text(const std::filesystem::path& path) {
  std::error_code failure;
  const uint64_t bytes = std::filesystem::file_size(path, failure);
  if (failure) throw Error("{}: {}", path.string(), failure.message());
  check_json_size(bytes, path.string());
  return read_downloaded_text(path);
}

}  // namespace pagoda
