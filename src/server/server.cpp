#include "server/server.h"

#include <spdlog/spdlog.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <sstream>

#include "server/api.h"
#include "server/connection.h"

namespace pagoda {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using namespace std::chrono_literals;

// They sleep but for parsing, rendering and tokenising. Several, so that one huge prompt does not hold up the rest.
constexpr int kWorkerThreads = 4;

Task pause(Clock::duration time) {
  const auto executor = co_await asio::this_coro::executor;
  asio::steady_timer timer(executor, time);
  co_await timer.async_wait(asio::use_awaitable);
}

Task accept_connections(tcp::acceptor& acceptor, const HttpService& service) {
  while (acceptor.is_open()) {
    auto [error, socket] = co_await acceptor.async_accept(asio::as_tuple(asio::use_awaitable));
    if (!error) {
      asio::co_spawn(acceptor.get_executor(), serve_connection(std::move(socket), service), asio::detached);
    } else if (acceptor.is_open()) {
      spdlog::warn("cannot accept a connection: {}", error.message());
      co_await pause(1s);  // out of descriptors, most likely; clients wait in the backlog
    }
  }
}

// Open requests get up to a second to hear why they end.
Task shut_down_on(asio::signal_set& signals, tcp::acceptor& acceptor, Generator& generator) {
  co_await signals.async_wait(asio::use_awaitable);
  spdlog::info("shutting down");
  acceptor.close();
  generator.stop();
  for (const auto deadline = Clock::now() + 1s; generator.busy() && Clock::now() < deadline;) co_await pause(10ms);
}

}  // namespace

struct Server::Listener {
  asio::io_context io{1};
  tcp::acceptor acceptor{io};
};

Server::Server(const std::string& host, uint16_t port) : listener_(std::make_unique<Listener>()) {
  try {
    const auto endpoints = tcp::resolver(listener_->io).resolve(host, std::to_string(port));
    // "localhost" is also ::1, but every client can reach 127.0.0.1.
    const auto ipv4 = std::find_if(endpoints.begin(), endpoints.end(),
                                   [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    listener_->acceptor = tcp::acceptor(listener_->io, *(ipv4 == endpoints.end() ? endpoints.begin() : ipv4));
  } catch (const boost::system::system_error& error) {
    throw Error("cannot listen on {} port {}: {}; choose another --port or --host", host, port, error.code().message());
  }
}

Server::~Server() = default;

void Server::run(const ServedModel& model) {
  const tcp::endpoint endpoint = listener_->acceptor.local_endpoint();
  const bool local_only = endpoint.address().is_loopback();

  // The order matters: workers use the connections, and connections, which end with the listener, use the API.
  Api api(model, local_only);
  const std::unique_ptr<Listener> listener = std::move(listener_);
  asio::thread_pool workers(kWorkerThreads);

  const HttpService service{[&](Exchange& exchange) { return api.handle(exchange); }, workers};
  asio::io_context& io = listener->io;
  asio::signal_set signals(io, SIGINT, SIGTERM);
  asio::co_spawn(io, accept_connections(listener->acceptor, service), asio::detached);
  asio::co_spawn(io, shut_down_on(signals, listener->acceptor, api.generator()),
                 [&](const std::exception_ptr&) { io.stop(); });

  if (!local_only) spdlog::warn("there are no API keys: anyone who can reach this address can use the model");
  spdlog::info("listening on http://{}", (std::ostringstream() << endpoint).str());
  io.run();
}

}  // namespace pagoda
