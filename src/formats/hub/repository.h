// What the hub says about one repository.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "formats/hub/http.h"

namespace pagoda::hub {

// The state of the main branch. The commit and the names are safe to use in paths.
struct Listing {
  std::string commit;
  std::set<std::string> files;
};

struct RemoteFile {
  std::string name;
  std::string url;
  std::string hash;  // in hex: SHA-256 of a large file, or git's SHA-1 of a small one
  std::optional<uint64_t> size_bytes;
};

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

bool is_hex(std::string_view text, size_t digits);

class Repository {
 public:
  Repository(const Settings& settings, std::string name);

  // A `deadline` of 0 waits as long as the hub keeps sending.
  Listing list(std::chrono::milliseconds deadline);
  RemoteFile describe(const std::string& commit, const std::string& file);

  Http& http() { return http_; }

 private:
  void check_status(long status, std::string_view subject) const;

  const Settings& settings_;
  std::string name_;
  Http http_;
};

}  // namespace pagoda::hub
