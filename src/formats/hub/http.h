// Blocking HTTP requests to the hub, and to wherever it redirects them.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/hub/settings.h"

namespace pagoda::hub {

// A failure that trying again may cure.
class NetworkError : public Error {
 public:
  using Error::Error;
};

struct Request {
  std::string url;
  uint64_t first_byte = 0;
  uint64_t most_bytes = 0;                // 0 for all the rest
  std::chrono::milliseconds deadline{0};  // for each hop as a whole; 0 for none

  // Gets the body of a successful reply piece by piece, and may throw. Without it the request is a HEAD.
  std::function<void(std::string_view)> on_body;
};

// Keeps connections open between requests.
class Http {
 public:
  explicit Http(const Settings& settings);

  // Follows redirects and returns the last status. The token goes to the endpoint's own scheme, host and port only.
  // Throws NetworkError if the exchange breaks, or if the server is overloaded or failing.
  long send(const Request& request);

  // Of the current reply, also from inside `on_body`. An absent header is empty.
  long status() const;
  std::string header(const char* name) const;

 private:
  void exchange(const std::string& url, const Request& request);

  const Settings& settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes all but the slashes.
std::string escape_path(std::string_view path);

}  // namespace pagoda::hub
