#include "server/activity.h"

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
  const bool has_room = id == kNobody || users_.size() < kMaxReportedUsers || users_.contains(name);
  if (!has_room) return of("(others)", kNobody);
  UserActivity& user = users_[name];
  user.name = name;
  user.id = id;
  return user;
}

std::list<OpenRequest>::iterator Activity::open(OpenRequest request) {
  return requests_.insert(requests_.end(), std::move(request));
}

}  // namespace pagoda
