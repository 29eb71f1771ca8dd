// A refusal that goes back to an API client, and its JSON.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace pagoda {

struct Fault {
  int status = 400;
  std::string code;   // for programs, such as "model_not_found"; may be empty
  std::string param;  // the field at fault; may be empty
  std::vector<std::pair<std::string, std::string>> headers;
};

// The message may quote the request, so it goes to the client and never to the log.
class ApiError : public Error {
 public:
  template <class... Args>
  ApiError(Fault fault, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), fault_(std::move(fault)) {}

  const Fault& fault() const { return fault_; }

  // In OpenAI's shape.
  std::string json() const;
  std::string event() const;  // for a stream whose headers have gone

  std::string anthropic_json() const;
  std::string anthropic_event() const;

 private:
  Fault fault_;
};

// The start of a client's text, short enough to quote in a message.
std::string abridge(std::string_view text);

}  // namespace pagoda
