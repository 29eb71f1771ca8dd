#include "proto/json_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace pagoda {
namespace {

bool needs_no_escape(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

std::string dump(std::string_view text, Json::error_handler_t on_bad_bytes) {
  return Json(text).dump(-1, ' ', false, on_bad_bytes);
}

}  // namespace

std::string json_string(std::string_view text) {
  return needs_no_escape(text) ? fmt::format("\"{}\"", text) : dump(text, Json::error_handler_t::replace);
}

std::string string_or_null(std::string_view text) { return text.empty() ? "null" : json_string(text); }

bool is_utf8(std::string_view text) {
  return needs_no_escape(text) || json_string(text) == dump(text, Json::error_handler_t::ignore);
}

}  // namespace pagoda
