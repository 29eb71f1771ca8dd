// The daemon's port, and the threads behind it: the caller's for all I/O, and a few workers for slow text.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "server/served_model.h"

namespace pagoda {

class Server {
 public:
  // Takes the port at once, so that one in use is found before any weights are loaded. Port 0 picks a free one.
  Server(const std::string& host, uint16_t port);
  ~Server();

  // Serves until SIGINT or SIGTERM. May be called once.
  void run(const ServedModel& model);

 private:
  struct Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace pagoda
