// HTTP as a handler sees it: one request, and the ways to answer it.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "proto/api_error.h"

namespace pagoda {

using Task = boost::asio::awaitable<void>;

struct HttpRequest {
  std::string method;  // HEAD reads as GET
  std::string path;    // decoded, without the query
  std::optional<std::string> host, origin;
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
};

// For the I/O thread only. When the client hangs up, the handler's next `co_await` throws.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const HttpRequest& request() const = 0;

  virtual Task respond(const HttpResponse& response) = 0;

  // Or server-sent events: each call is one write.
  virtual Task begin_events() = 0;
  virtual Task send_events(std::string_view events) = 0;
  virtual Task end_events(std::string_view last_events) = 0;

  // Sends the error as the response, or as the last event.
  virtual Task refuse(const ApiError& error) = 0;

  // Runs slow work on another thread, and throws what it throws.
  virtual Task run_aside(const std::function<void()>& work) = 0;

  // `sleep` ends early when the `waker` is called, or has been since the handler was last resumed. Any thread may
  // call the waker, but this one must destroy it.
  virtual Task sleep(std::chrono::steady_clock::time_point until) = 0;
  virtual std::function<void()> waker() = 0;

  // Adds to the request's line in the log. Never a client's text.
  virtual void note(std::string_view words) = 0;
};

using HttpHandler = std::function<Task(Exchange&)>;

}  // namespace pagoda
