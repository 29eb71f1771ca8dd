// One client's connection: HTTP/1.x requests in turn, their limits, and their lines in the log.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/thread_pool.hpp>
#include <chrono>
#include <cstdint>

#include "server/http.h"

namespace pagoda {

struct HttpLimits {
  uint32_t header_bytes = 64 << 10;
  uint64_t body_bytes = 16 << 20;
  std::chrono::milliseconds idle_time = std::chrono::minutes(5);  // between requests; clients' pools give up sooner
  std::chrono::milliseconds request_time = std::chrono::minutes(1);
  std::chrono::milliseconds write_time = std::chrono::minutes(1);  // for a client that has stopped reading
};

// What all connections share. It must outlive them.
struct HttpService {
  HttpHandler handler;
  boost::asio::thread_pool& workers;
  HttpLimits limits;
};

// Ends when the connection does, whatever the cause.
Task serve_connection(boost::asio::ip::tcp::socket socket, const HttpService& service);

}  // namespace pagoda
