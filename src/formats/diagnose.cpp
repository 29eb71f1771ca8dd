#include "formats/diagnose.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/names.h"

namespace pagoda {

// fmt 9 may read past the end of a text that is not UTF-8, so JSON's writer mends it first.
std::string in_quotes(std::string_view text) {
  using nlohmann::json;
  return fmt::format("{:?}",
                     json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>());
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 120;
  return in_quotes(text.substr(0, kMaxBytes)) + (text.size() > kMaxBytes ? "..." : "");
}

void refuse_placeholder(const std::filesystem::path& path, std::string_view content) {
  if (content.empty()) throw Error("{}: the file is empty; download it again", path.string());
  std::string start = lower_case(content.substr(0, 256));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  if (start.starts_with("version https://git-lfs")) {
    throw Error("{}: this is a Git LFS pointer, not the file itself; run `git lfs pull`", path.string());
  }
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    throw Error("{}: this is a saved web page, not the file itself; use the page's download link", path.string());
  }
}

std::string read_downloaded_text(const std::filesystem::path& path) {
  std::string text = read_text_file(path);
  refuse_placeholder(path, text);
  return text;
}

}  // namespace pagoda
