// What the end-to-end tests would have to wait minutes for: the limits on time.
#include "server/connection.h"

#include <gtest/gtest.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "server/url.h"

namespace pagoda {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using namespace std::chrono_literals;

constexpr std::string_view kRequest = "GET / HTTP/1.1\r\n\r\n";

Task send_for_ever(NewExchange& exchange) {
  const std::string events(1 << 16, 'x');
  co_await exchange.begin_events();
  while (true) co_await exchange.send_events(events);
}

// A client sends `bytes`, then neither sends, reads nor closes. Returns whether the server let go of it.
bool is_dropped(std::string_view bytes, const HttpLimits& limits) {
  asio::thread_pool workers(1);
  Crowd crowd(1);
  const HttpService service{send_for_ever, workers, crowd, limits};
  asio::io_context io;
  tcp::acceptor acceptor(io, {asio::ip::address_v4::loopback(), 0});
  tcp::socket client(io);
  client.connect(acceptor.local_endpoint());
  asio::write(client, asio::buffer(bytes));
  bool dropped = false;
  asio::co_spawn(io, serve_connection(acceptor.accept(), service), [&](const std::exception_ptr& error) {
    dropped = !error;
    io.stop();
  });
  io.run_for(30s);  // under each of the default limits
  return dropped;
}

TEST(Connection, AnIdleClientIsDropped) { EXPECT_TRUE(is_dropped("", {.idle_time = 10ms})); }

TEST(Connection, AClientThatNeverEndsItsRequestIsDropped) {
  EXPECT_TRUE(is_dropped("GET / HTT", {.request_time = 10ms}));
  EXPECT_TRUE(is_dropped("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf", {.request_time = 10ms}));
}

TEST(Connection, AClientThatStopsReadingIsDropped) { EXPECT_TRUE(is_dropped(kRequest, {.write_time = 10ms})); }

TEST(Url, APathIsDecodedAndLosesItsQuery) {
  EXPECT_EQ(path_of("/v1/models/a%2Fb%c3%a9?x=%31"), "/v1/models/a/bé");
  EXPECT_EQ(path_of("/100%/%zz%4"), "/100%/%zz%4");
}

TEST(Url, OnlyNamesOfThisMachineAreLoopback) {
  for (const char* name : {"localhost", "LocalHost:80", "ui.localhost", "127.0.0.2:1", "[::1]", "http://[::1]:3000"}) {
    EXPECT_TRUE(names_loopback(name)) << name;
  }
  for (const char* name : {"", "null", "0.0.0.0", "localhost.example", "127.0.0.1.example:80", "http://notlocalhost"}) {
    EXPECT_FALSE(names_loopback(name)) << name;
  }
}

TEST(Url, APathCannotForgeALineInTheLog) { EXPECT_EQ(printable("/a\r\n\x1b[1m b"), "/a???[1m?b"); }

}  // namespace
}  // namespace pagoda
