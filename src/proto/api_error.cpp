#include "proto/api_error.h"

#include "proto/json_text.h"

namespace pagoda {
namespace {

std::string string_or_null(std::string_view text) { return text.empty() ? "null" : json_string(text); }

}  // namespace

std::string ApiError::json() const {
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})", json_string(what()),
                     fault_.status < 500 ? "invalid_request_error" : "server_error", string_or_null(fault_.param),
                     string_or_null(fault_.code));
}

std::string ApiError::event() const { return "data: " + json() + "\n\n"; }

std::string abridge(std::string_view text) {
  constexpr size_t kBytes = 80;
  return text.size() <= kBytes ? std::string(text) : std::string(text.substr(0, kBytes)) + "...";
}

}  // namespace pagoda
