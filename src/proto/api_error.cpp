#include "proto/api_error.h"

#include <algorithm>

#include "proto/json_text.h"

namespace pagoda {
namespace {

struct ErrorType {
  int status;
  std::string_view openai, anthropic;
};

constexpr ErrorType kTypes[] = {
    {400, "invalid_request_error", "invalid_request_error"},
    {401, "authentication_error", "authentication_error"},
    {403, "permission_error", "permission_error"},
    {404, "invalid_request_error", "not_found_error"},
    {413, "invalid_request_error", "request_too_large"},
    {429, "rate_limit_error", "rate_limit_error"},
    {500, "server_error", "api_error"},
    {503, "server_error", "overloaded_error"},
};

const ErrorType& type_of(int status) {
  const ErrorType* type = std::ranges::find(kTypes, status, &ErrorType::status);
  return type != std::end(kTypes) ? *type : type_of(status < 500 ? 400 : 500);
}

}  // namespace

std::string ApiError::json() const {
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})", json_string(what()),
                     type_of(fault_.status).openai, string_or_null(fault_.param), string_or_null(fault_.code));
}

std::string ApiError::event() const { return "data: " + json() + "\n\n"; }

std::string ApiError::anthropic_json() const {
  // This shape has no code, so its clients know by Anthropic's own words when to shorten a conversation.
  const std::string opening = fault_.code == "context_length_exceeded" ? "prompt is too long. " : "";
  return fmt::format(R"({{"type":"error","error":{{"type":"{}","message":{}}}}})", type_of(fault_.status).anthropic,
                     json_string(opening + what()));
}

std::string ApiError::anthropic_event() const { return "event: error\ndata: " + anthropic_json() + "\n\n"; }

std::string abridge(std::string_view text) {
  constexpr size_t kBytes = 80;
  return text.size() <= kBytes ? std::string(text) : std::string(text.substr(0, kBytes)) + "...";
}

}  // namespace pagoda
