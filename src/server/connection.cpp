#include "server/connection.h"

#include <spdlog/spdlog.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <future>
#include <sstream>

#include "base/units.h"
#include "server/url.h"

namespace pagoda {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::use_awaitable;
using Clock = std::chrono::steady_clock;
using Parser = http::request_parser<http::string_body>;

constexpr auto kNoThrow = asio::as_tuple(use_awaitable);
constexpr size_t kSmallReadBytes = 4 << 10;
constexpr size_t kLargeReadBytes = 64 << 10;

// What lasts from one request to the next.
struct Connection {
  beast::tcp_stream stream;
  beast::flat_buffer input;
  const HttpService& service;
};

// One request and its response.
class Turn final : public Exchange {
 public:
  explicit Turn(Connection& connection)
      : stream_(connection.stream),
        input_(connection.input),
        service_(connection.service),
        alarm_(std::make_shared<asio::steady_timer>(stream_.get_executor())) {}

  // Returns whether the connection can take another request.
  asio::awaitable<bool> run() {
    using asio::experimental::awaitable_operators::operator||;
    std::optional<ApiError> unreadable;
    try {
      co_await read_request();
    } catch (const boost::system::system_error& error) {
      unreadable = explain(error.code());
      if (!unreadable) throw;
    }
    if (unreadable) {
      co_await refuse(*unreadable);
    } else {
      co_await (handle() || watch_for_hang_up());
    }
    log();
    co_return keep_alive_&& delivered_;
  }

  const HttpRequest& request() const override { return request_; }

  Task respond(const HttpResponse& response) override {
    http::response_header<> header;
    header.set(http::field::content_type, response.content_type);
    header.set(http::field::content_length, std::to_string(response.body.size()));
    for (const auto& [name, value] : response.headers) header.set(name, value);
    const std::string head = spell(response.status, header);
    const std::string_view body = method_ == "HEAD" ? std::string_view() : response.body;
    co_await write_last(head, body);
  }

  Task begin_events() override {
    http::response_header<> header;
    header.set(http::field::content_type, "text/event-stream; charset=utf-8");
    header.set(http::field::cache_control, "no-cache");
    header.set("X-Accel-Buffering", "no");
    if (can_chunk_) header.set(http::field::transfer_encoding, "chunked");
    keep_alive_ = keep_alive_ && can_chunk_;  // without chunks, only closing can end the body
    const std::string head = spell(200, header);
    co_await write(head);
  }

  Task send_events(std::string_view events) override {
    const std::string chunk = frame(events);
    co_await write(chunk);
  }

  Task end_events(std::string_view last_events) override {
    const std::string chunk = frame(last_events);
    const std::string last_chunk = frame("");
    co_await write_last(chunk, last_chunk);
  }

  Task refuse(const ApiError& error) override {
    const Fault& fault = error.fault();
    note(fault.code);
    if (status_ != 0) {
      const std::string event = error.event();
      co_return co_await end_events(event);
    }
    HttpResponse response{.status = fault.status, .body = error.json(), .headers = fault.headers};
    co_await respond(response);
  }

  // Not cut short by a hang-up, since the work refers to the handler's variables.
  Task run_aside(const std::function<void()>& work) override {
    std::packaged_task<void()> task(work);
    const auto start = [&](auto resume) {
      asio::post(service_.workers, [&task, resume = std::move(resume)]() mutable {
        task();
        asio::post(std::move(resume));
      });
    };
    co_await asio::async_initiate<decltype(use_awaitable), void()>(start, use_awaitable);
    task.get_future().get();
  }

  Task sleep(Clock::time_point until) override {
    alarm_->expires_at(until);
    co_await alarm_->async_wait(kNoThrow);
  }

  std::function<void()> waker() override {
    return [alarm = alarm_, executor = stream_.get_executor()] { asio::post(executor, [alarm] { alarm->cancel(); }); };
  }

  void note(std::string_view words) override {
    if (!words.empty()) notes_.append(", ").append(words);
  }

 private:
  Task read_request() {
    Parser parser;
    parser.header_limit(service_.limits.header_bytes);
    parser.body_limit(service_.limits.body_bytes);
    stream_.expires_after(service_.limits.request_time);
    co_await http::async_read_header(stream_, input_, parser, use_awaitable);
    take_header(parser.get());
    if (!parser.is_done()) {
      if (can_chunk_ && beast::iequals(parser.get()[http::field::expect], "100-continue")) {
        co_await write("HTTP/1.1 100 Continue\r\n\r\n");
      }
      // Beast reads no more at once than the buffer has room for.
      if (parser.content_length().value_or(kLargeReadBytes) > kSmallReadBytes) input_.reserve(kLargeReadBytes);
      co_await http::async_read(stream_, input_, parser, use_awaitable);
    }
    request_.body = std::move(parser.get().body());
    keep_alive_ = parser.keep_alive();
  }

  void take_header(const http::request_header<>& header) {
    const auto field = [&](http::field name) {
      return header.count(name) ? std::optional<std::string>(header[name]) : std::nullopt;
    };
    method_ = header.method_string();
    can_chunk_ = header.version() >= 11;
    request_.method = method_ == "HEAD" ? "GET" : method_;
    request_.path = path_of(header.target());
    request_.host = field(http::field::host);
    request_.origin = field(http::field::origin);
  }

  // Nothing where nobody is left to answer.
  std::optional<ApiError> explain(beast::error_code error) const {
    if (error == http::error::body_limit) {
      return ApiError({413, "body_too_large"}, "The body is larger than {}, which is the limit.",
                      format_bytes(service_.limits.body_bytes));
    }
    if (error == http::error::header_limit) {
      return ApiError({431, "headers_too_large"}, "The headers are larger than {}, which is the limit.",
                      format_bytes(service_.limits.header_bytes));
    }
    if (error == beast::error::timeout) spdlog::info("closed a connection that was too slow to send its request");
    if (error.category() != make_error_code(http::error::bad_method).category()) return std::nullopt;
    return ApiError({400, "invalid_http"}, "The request is not valid HTTP/1.x: {}.", error.message());
  }

  Task handle() {
    std::optional<ApiError> failure;
    try {
      co_await service_.handler(*this);
    } catch (const ApiError& error) {
      failure = error;
    } catch (const boost::system::system_error&) {
      co_return;  // the client is gone
    } catch (const std::exception& error) {
      failure = ApiError({500, "internal_error"}, "The server failed: {}.", error.what());
    }
    if (failure) co_await refuse(*failure);
  }

  // Reads on while the handler works, since only a read shows that the client has gone. What comes is the next
  // request; once there is plenty of that, only a broken connection is watched for.
  Task watch_for_hang_up() {
    asio::ip::tcp::socket& socket = stream_.socket();
    while (input_.size() < kLargeReadBytes) {
      const auto [error, bytes] = co_await socket.async_read_some(input_.prepare(kSmallReadBytes), kNoThrow);
      input_.commit(bytes);
      if (error) co_return;
    }
    co_await socket.async_wait(asio::socket_base::wait_error, kNoThrow);
  }

  std::string spell(int status, http::response_header<>& header) {
    status_ = status;
    header.result(status);
    header.set(http::field::connection, keep_alive_ ? "keep-alive" : "close");
    return (std::ostringstream() << header).str();
  }

  std::string frame(std::string_view data) const {
    return can_chunk_ ? fmt::format("{:x}\r\n{}\r\n", data.size(), data) : std::string(data);
  }

  Task write(std::string_view first, std::string_view second = {}) {
    const std::array buffers{asio::buffer(first), asio::buffer(second)};
    stream_.expires_after(service_.limits.write_time);
    co_await asio::async_write(stream_, buffers, use_awaitable);
  }

  Task write_last(std::string_view first, std::string_view second) {
    co_await write(first, second);
    delivered_ = true;
  }

  void log() const {
    // Monitors poll these many times a second.
    if (status_ == 200 && (request_.path == "/health" || request_.path == "/metrics")) return;
    const std::chrono::duration<double> time = Clock::now() - started_;
    spdlog::info("{} {} {} in {:.3f} s{}{}", printable(method_), printable(request_.path),
                 status_ ? std::to_string(status_) : "unanswered", time.count(), notes_,
                 delivered_ ? "" : ", the client hung up");
  }

  beast::tcp_stream& stream_;
  beast::flat_buffer& input_;
  const HttpService& service_;
  std::shared_ptr<asio::steady_timer> alarm_;  // shared with wake-ups that are on their way
  Clock::time_point started_ = Clock::now();

  HttpRequest request_;
  std::string method_;     // as sent
  bool can_chunk_ = true;  // HTTP/1.0 cannot
  bool keep_alive_ = false;
  int status_ = 0;  // until the header is sent
  bool delivered_ = false;
  std::string notes_;
};

Task await_request(Connection& connection) {
  if (connection.input.size() > 0) co_return;
  connection.stream.expires_after(connection.service.limits.idle_time);
  const size_t bytes =
      co_await connection.stream.async_read_some(connection.input.prepare(kSmallReadBytes), use_awaitable);
  connection.input.commit(bytes);
}

// Closing with input unread would reset the connection, and a client that is still sending would miss the response.
Task drain(Connection& connection) {
  connection.stream.socket().shutdown(asio::socket_base::shutdown_send);
  connection.stream.expires_after(std::chrono::seconds(5));
  connection.input.clear();
  while (true) co_await connection.stream.async_read_some(connection.input.prepare(kLargeReadBytes), use_awaitable);
}

}  // namespace

Task serve_connection(asio::ip::tcp::socket socket, const HttpService& service) {
  const size_t most_input_bytes = service.limits.header_bytes + 2 * kLargeReadBytes;
  Connection connection{beast::tcp_stream(std::move(socket)), beast::flat_buffer(most_input_bytes), service};
  try {
    connection.stream.socket().set_option(asio::ip::tcp::no_delay(true));
    for (bool open = true; open;) {
      co_await await_request(connection);
      Turn turn(connection);
      open = co_await turn.run();
    }
    co_await drain(connection);
  } catch (const boost::system::system_error&) {
    co_return;  // closed, reset or timed out: the ordinary ends of a connection
  }
}

}  // namespace pagoda
