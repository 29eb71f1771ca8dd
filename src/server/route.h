// A path, who may use it, and what answers it.
#pragma once

#include <functional>
#include <string>

#include "server/caller.h"
#include "server/http.h"

namespace pagoda {

// Admins belong to every audience.
enum class Audience { kAdmins, kUsers, kMonitors, kAnyKey, kPublic };

struct Route {
  std::string method;
  std::string path;  // a final * stands for any text
  Audience audience = Audience::kAdmins;
  std::function<Task(Exchange&, const Caller&)> handle;  // throws an ApiError to refuse
};

}  // namespace pagoda
