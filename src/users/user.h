// A user, and the settings that an admin gives one: each declared once, for the command line, the API and the database.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/ids.h"
#include "base/json.h"
#include "base/share.h"
#include "users/role.h"

namespace pagoda {

inline constexpr size_t kMaxNameBytes = 128;

// A fault of whoever asked, not of the database.
class UserError : public Error {
 public:
  enum class Kind { kInvalid, kUnknown, kTaken };

  template <class... Args>
  UserError(Kind kind, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// Empty for no limit.
struct Quotas {
  std::optional<int64_t> max_concurrent, requests_per_minute, tokens_per_day, context;
};

struct UserSettings {
  Role role = Role::kUser;
  double weight = 1;
  bool background = false;
  bool gateway = false;
  std::string cache_group;  // empty for one of the user's own
  Quotas quotas;
};

struct User {
  UserId id{};  // from 1, and never used again
  std::string name;
  UserSettings settings;
  CacheGroup cache_group{};  // random, and so never used again either
  std::string key_hash;
};

struct UserField {
  enum class Kind { kText, kNumber, kFlag, kLimit };

  std::string_view name;  // in JSON; the flag has - for _
  Kind kind;
  std::string_view help;
  void (*set)(UserSettings& settings, const Json& value);  // throws an Error
  Json (*get)(const UserSettings& settings);
};

std::span<const UserField> user_fields();

// `changes` is an object of some of the fields. Throws a UserError that names the one at fault.
UserSettings changed(UserSettings settings, const Json& changes);

Json settings_json(const UserSettings& settings);
Json user_json(std::string_view name, const UserSettings& settings);

// Whether it is UTF-8 of a fit length, without control characters.
bool is_fit_name(std::string_view name);

// Throws a UserError unless a new user may be called so.
void check_user_name(std::string_view name);

}  // namespace pagoda
