#include "server/activity.h"

#include <algorithm>

namespace pagoda {

void UserActivity::count(const Tally& more) {
  requests += more.requests;
  usage.prompt_tokens += more.prompt_tokens;
  usage.cached_tokens += more.cached_tokens;
  usage.completion_tokens += more.generated_tokens;
}

std::vector<UserActivity> Activity::users() const {
  std::vector<UserActivity> all;
  all.reserve(users_.size());
  for (const auto& [name, user] : users_) all.push_back(user);
  return all;
}

UserActivity& Activity::of(const std::string& name, UserId id) {
  const size_t most = name.find('/') == std::string::npos ? kMaxReportedUsers : kMaxReportedUsers - kKeptFromEndUsers;
  if (id != kNobody && users_.size() >= most && !users_.contains(name)) return of_others();
  UserActivity& user = users_[name];
  if (user.name.empty() || user.id != id) user = {name, id};  // a removed user's name may be taken again
  return user;
}

UserActivity& Activity::of(UserId id) {
  const auto found = std::ranges::find(users_, id, [](const auto& entry) { return entry.second.id; });
  return found == users_.end() ? of_others() : found->second;
}

std::list<OpenRequest>::iterator Activity::open(OpenRequest request) {
  return requests_.insert(requests_.end(), std::move(request));
}

}  // namespace pagoda
