// Who is behind a request, as a handler sees it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/ids.h"
#include "base/share.h"
#include "proto/reply.h"
#include "users/role.h"

namespace pagoda {

// One generating request's standing with its user's quotas. Destroying it ends the request.
class Ticket {
 public:
  virtual ~Ticket() = default;

  // Takes places in the user's queue for this many choices in all. Throws an ApiError if there is no room.
  virtual void hold(size_t choices) = 0;

  // Records the request's usage so far. Call it whenever that has grown, and last of all.
  virtual void count(const Usage& usage) = 0;

  // Throws an ApiError if the request must end, because its user was removed or the server is stopping.
  virtual void check() const = 0;
};

// For the I/O thread only, but for the plain fields.
struct Caller {
  std::string name;  // "local" where the daemon has no users
  Role role = Role::kAdmin;
  Share share;
  CacheGroup cache_group{};
  std::optional<int> context_tokens;  // the user's own limit

  // Throws an ApiError if a quota is used up. `wake` is called when `check` would begin to throw.
  std::function<std::unique_ptr<Ticket>(std::function<void()> wake)> admit;
};

}  // namespace pagoda
