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

struct FilePart {
  std::string bytes;
  uint64_t file_bytes = 0;  // the size of the whole
};

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

bool is_hex(std::string_view text, size_t digits);

class Repository {
 public:
  Repository(Settings settings, std::string name);
  Repository(const Repository&) = delete;
  Repository& operator=(const Repository&) = delete;

  const std::string& name() const { return name_; }

  // A `deadline` of 0 waits as long as the hub keeps sending.
  Listing list(std::chrono::milliseconds deadline);
  RemoteFile describe(const std::string& commit, const std::string& file);

  // These pass the cache by. A part has fewer `bytes` only where the file ends.
  std::string read_json_text(const std::string& commit, const std::string& file);
  FilePart read_part(const std::string& commit, const std::string& file, uint64_t offset, uint64_t bytes);

  Http& http() { return http_; }

 private:
  std::string url_of(const std::string& commit, const std::string& file) const;
  void check_status(long status, std::string_view subject) const;

  Settings settings_;
  std::string name_;
  Http http_;
};

}  // namespace pagoda::hub
