// Whose work a request is, for the scheduler's fairness.
#pragma once

#include <cstdint>

namespace pagoda {

// A user, or one of a gateway's end users.
enum class UserId : uint64_t {};

struct Share {
  UserId user{};
  double weight = 1;
  bool background = false;  // takes only what others leave
};

}  // namespace pagoda
